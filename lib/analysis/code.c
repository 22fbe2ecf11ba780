#include "analysis/code.h"

#include <inttypes.h>

#include "text/safe.h"

#define SHORT_NAME_SIZE 60
#define CUT_NAME_SIZE 100
#define LEAST_NAME_SIZE 8
/* However much room there is: C++ has names that run to pages. */
#define WHOLE_NAME_LIMIT 160
#define BARE_NAME_LIMIT 1000

struct code code_first(const struct tracer_reader *reader, uint32_t stack)
{
	if (!stack)
		return (struct code){ 0 };
	return (struct code){ stack, 0, reader_frame(reader, reader_stack(reader, stack).frame) };
}

struct code code_at(const struct tracer_reader *reader, uint64_t position)
{
	struct code code = code_first(reader, (uint32_t)position);
	code.name_index = (uint32_t)(position >> 32);
	return code;
}

struct code code_next(const struct tracer_reader *reader, struct code code)
{
	if (++code.name_index < code.frame->name_count)
		return code;
	return code_first(reader, reader_stack(reader, code.stack).callers);
}

uint64_t code_identity(struct code code)
{
	/* Many files of a script have a `get` or an `(anonymous)`. */
	uint64_t file = code.frame->flags & FRAME_SOURCE ? code.frame->object : 0;
	if (code_is_named(code))
		return file << 32 | code.frame->names[code.name_index].function;
	return hash_number(code.frame->function_address ^ (uint64_t)code.frame->object << 40) |
	       1ULL << 63;
}

static int name_match(const char *name, const char *const *patterns)
{
	for (int i = 0; patterns[i]; i++) {
		if (*name != *patterns[i])
			continue;
		size_t last = strlen(patterns[i]) - 1;
		if (patterns[i][last] == '*' ? !strncmp(name, patterns[i], last)
					     : !strcmp(name, patterns[i]))
			return i;
	}
	return -1;
}

int stack_match(const struct tracer_reader *reader, uint32_t stack, const char *const *patterns)
{
	code_for_each(reader, stack, code) {
		int index = name_match(code_function(reader, code), patterns);
		if (index >= 0)
			return index;
	}
	return -1;
}

static bool is_python_library(const char *file)
{
	return (strstr(file, "/lib/python3") && !strstr(file, "-packages/")) ||
	       !strncmp(file, "<frozen ", strlen("<frozen "));
}

/* By its package. Other packages' paths start with a domain, such as go.uber.org/zap. */
static bool is_go_library(const char *function, const char *file)
{
	/* clang-format off */
	static const char *const roots[] = {
		"archive", "bufio", "bytes", "compress", "container", "context", "crypto",
		"database", "encoding", "errors", "fmt", "go", "hash", "html", "image", "io", "iter",
		"log", "maps", "math", "mime", "net", "os", "path", "reflect", "regexp", "slices",
		"sort", "strconv", "strings", "sync", "text", "unicode", "vendor",
	};
	/* clang-format on */
	const char *suffix = strrchr(file, '.') ?: "";
	size_t size = strcspn(function, "./");
	if ((strcmp(suffix, ".go") != 0 && strcmp(suffix, ".s") != 0) ||
	    (function[size] != '/' && function[strcspn(function, "/([")] == '/'))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(roots); i++)
		if (*roots[i] == *function && !strncmp(roots[i], function, size) && !roots[i][size])
			return true;
	return false;
}

/* Node has libraries linked in, such as OpenSSL. Another program may have the same name. */
static bool is_in_node(const struct tracer_reader *reader, struct code code, const char *object)
{
	static const char *const nodes[] = { "node::*", "v8::*", "uv_*", NULL };
	static const char *const thread_starts[] = { "main", "worker", NULL };
	if (strcmp(object, "node") != 0)
		return false;
	if (name_match(code_function(reader, code), thread_starts) >= 0)
		return true;
	code_for_each(reader, code.stack, caller)
		if (frame_flags_runtime(caller.frame->flags) == RUNTIME_V8 ||
		    name_match(code_function(reader, caller), nodes) >= 0)
			return true;
	return false;
}

enum code_origin code_origin(const struct tracer_reader *reader, struct code code)
{
	/* clang-format off */
	static const char *const objects[] = {
		"libc.so*", "libc-*", "libpthread*", "libstdc++*", "libgcc_s*", "ld-linux*",
		"ld-musl*", "[vdso]", "libjvm.so", "libjava.so", "libjli.so", "libnio.so",
		"libnet.so", "libuv.so*", "libnode.so*", "libffi.so*", NULL,
	};
	static const char *const functions[] = {
		"_start", "runtime.*", "runtime/*", "syscall.*", "internal/*", "sync.*", "time.*",
		"java.*", "jdk.*", "sun.*", "std::*", "core::*", "__gthread_*", "v8::*", "node::*",
		"uv_*", "Builtins_*", NULL,
	};
	/* clang-format on */
	if (code.frame->flags & FRAME_TRUNCATED)
		return CODE_MISSING;
	if (code.frame->flags & FRAME_KERNEL)
		return CODE_KERNEL;
	const char *file = reader_string(reader, code.frame->names[code.name_index].file);
	const char *object = basename(reader_string(reader, code.frame->object));
	if (name_match(object, objects) >= 0 ||
	    name_match(code_function(reader, code), functions) >= 0 || is_python_library(file) ||
	    is_python_library(reader_string(reader, code.frame->object)) ||
	    !strncmp(file, "node:", strlen("node:")) || is_in_node(reader, code, object))
		return CODE_RUNTIME;
	return is_go_library(code_function(reader, code), file) ? CODE_LIBRARY : CODE_PROGRAM;
}

/* The length of a leading part whose brackets enclose nothing, such as "operator<<"; or 0. */
static size_t operator_size(const char *name)
{
	static const char *const operators[] = { "operator<=>", "operator<<", "operator>>",
						 "operator->",	"operator<",  "operator>",
						 "->" };
	for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
		if (!strncmp(name, operators[i], strlen(operators[i])))
			return strlen(operators[i]);
	return 0;
}

/* Leaves out what stands between brackets, unless they begin the name, as Rust's do. */
static void function_put_bare(struct buf *out, const char *name)
{
	static const char anonymous[] = "(anonymous namespace)";
	size_t depth = 0, kept_depth = *name == '<';
	for (size_t size; *name; name += size) {
		if (depth <= kept_depth && !strncmp(name, anonymous, strlen(anonymous))) {
			text_put(out, "{anon}");
			size = strlen(anonymous);
			continue;
		}
		size = operator_size(name) ?: 1;
		depth -= depth && strchr(">)", *name);
		if (depth <= kept_depth)
			buf_put(out, name, size);
		depth += !!strchr("<(", *name);
		kept_depth &= depth > 0;
	}
}

/* Bytes 10xxxxxx continue a character. */
static size_t character_start(const struct buf *text, size_t at)
{
	while (at < text->size && (text->data[at] & 0xc0) == 0x80)
		at++;
	return at;
}

static void function_put_cut(struct buf *out, const char *name, size_t whole_limit, size_t limit)
{
	if (strnlen(name, whole_limit + 1) <= whole_limit) {
		text_put(out, name);
		return;
	}
	scoped(buf_deinit) struct buf bare = { 0 };
	function_put_bare(&bare, name);
	out->failed |= bare.failed;
	if (bare.size <= limit) {
		buf_put(out, bare.data, bare.size);
		return;
	}
	/* The end is the function's own name, and the start mostly namespaces. */
	size_t room = limit - strlen("..."), head = character_start(&bare, room / 3);
	size_t tail = character_start(&bare, bare.size - (room - MIN(head, room)));
	buf_put(out, bare.data, head);
	text_put(out, "...");
	buf_put(out, bare.data + tail, bare.size - tail);
}

void function_put_within(struct buf *out, const char *name, size_t limit)
{
	function_put_cut(out, name, MIN(limit, WHOLE_NAME_LIMIT),
			 MIN(MAX(limit, LEAST_NAME_SIZE), BARE_NAME_LIMIT));
}

void function_put_short(struct buf *out, const char *name)
{
	function_put_cut(out, name, SHORT_NAME_SIZE, CUT_NAME_SIZE);
}

void code_put(struct buf *out, const struct tracer_reader *reader, struct code code)
{
	const char *object = reader_object_name(reader, reader_string(reader, code.frame->object));
	if (code_is_named(code) || code.frame->flags & FRAME_TRUNCATED || !*object)
		function_put_short(out, code_function(reader, code));
	else if (code.frame->function_address)
		buf_printf(out, "[%s+0x%" PRIx64 "]", object, code.frame->function_address);
	else
		buf_printf(out, "[unknown in %s]", object);
}

struct code code_telling(const struct tracer_reader *reader, uint32_t stack)
{
	struct code best = code_first(reader, stack);
	enum code_origin best_origin = CODE_MISSING;
	code_for_each(reader, stack, code) {
		enum code_origin origin = code_origin(reader, code);
		if (origin == CODE_PROGRAM)
			return code;
		if (origin > best_origin ||
		    (origin == best_origin && !code_is_named(best) && code_is_named(code))) {
			best = code;
			best_origin = origin;
		}
	}
	return best;
}

struct code code_script(const struct tracer_reader *reader, struct code code)
{
	while (code.stack &&
	       !(code.frame->flags & FRAME_SOURCE && code_origin(reader, code) == CODE_PROGRAM))
		code = code_next(reader, code);
	return code;
}

/* Returns how many it has appended. */
static size_t callers_put(struct buf *out, const struct tracer_reader *reader, struct code code,
			  size_t count, bool named_only)
{
	enum code_origin least = code_origin(reader, code);
	uint64_t last = code_identity(code);
	size_t shown = 0;
	while (shown < count && (code = code_next(reader, code)).stack) {
		if (code_identity(code) == last || (named_only && !code_is_named(code)) ||
		    code_origin(reader, code) < least)
			continue;
		text_put(out, " < ");
		code_put(out, reader, code);
		last = code_identity(code);
		shown++;
	}
	return shown;
}

uint64_t code_telling_identity(const struct tracer_reader *reader, uint32_t stack)
{
	struct code code = code_telling(reader, stack);
	return code.stack ? code_identity(code) : 0;
}

void code_put_with_callers(struct buf *out, const struct tracer_reader *reader, struct code code,
			   size_t count)
{
	if (!code.stack)
		return;
	code_put(out, reader, code);
	/* Of native code that a script called, the script's own functions tell the most. */
	struct code caller = code_script(reader, code);
	if (count > 1 && caller.stack && caller.stack != code.stack) {
		text_put(out, " < ");
		code_put(out, reader, code = caller);
		count--;
	}
	if (!callers_put(out, reader, code, count - 1, true))
		callers_put(out, reader, code, count - 1, false);
}
