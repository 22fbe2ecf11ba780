#include "analysis/code.h"

#include <inttypes.h>

#include "text/safe.h"

#define SHORT_NAME_SIZE 60
#define CUT_NAME_SIZE 100

struct code code_first(const struct tracer_reader *reader, uint32_t stack)
{
	if (!stack)
		return (struct code){ 0 };
	return (struct code){ stack, 0, reader_frame(reader, reader_stack(reader, stack).frame) };
}

struct code code_next(const struct tracer_reader *reader, struct code code)
{
	if (++code.name_index < code.frame->name_count)
		return code;
	return code_first(reader, reader_stack(reader, code.stack).callers);
}

uint64_t code_identity(struct code code)
{
	if (code_is_named(code))
		return code.frame->names[code.name_index].function;
	return hash_number(code.frame->function_address ^ (uint64_t)code.frame->object << 40) |
	       1ULL << 63;
}

static int name_match(const char *name, const char *const *patterns)
{
	for (int i = 0; patterns[i]; i++) {
		if (*name != *patterns[i])
			continue;
		size_t size = strcspn(patterns[i], "*");
		if (!strncmp(name, patterns[i], size) && (patterns[i][size] || !name[size]))
			return i;
	}
	return -1;
}

int stack_match(const struct tracer_reader *reader, uint32_t stack, const char *const *patterns)
{
	code_for_each(reader, stack, code)
	{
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
	if (name_match(basename(reader_string(reader, code.frame->object)), objects) >= 0 ||
	    name_match(code_function(reader, code), functions) >= 0 || is_python_library(file) ||
	    is_python_library(reader_string(reader, code.frame->object)) ||
	    !strncmp(file, "node:", strlen("node:")))
		return CODE_RUNTIME;
	return CODE_PROGRAM;
}

void function_put_short(struct buf *out, const char *name)
{
	static const char anonymous[] = "(anonymous namespace)";
	if (strnlen(name, SHORT_NAME_SIZE + 1) <= SHORT_NAME_SIZE) {
		text_put(out, name);
		return;
	}
	size_t depth = 0, limit = out->size + CUT_NAME_SIZE;
	/* Bytes 10xxxxxx continue a character. */
	for (; *name && (out->size < limit || (*name & 0xc0) == 0x80); name++) {
		bool opens = *name == '<' || *name == '(', closes = *name == '>' || *name == ')';
		if (!depth && !strncmp(name, anonymous, strlen(anonymous))) {
			text_put(out, "{anon}");
			name += strlen(anonymous) - 1;
			continue;
		}
		depth -= closes && depth;
		if (!depth)
			buf_put(out, name, 1);
		depth += opens;
	}
	text_put(out, *name || depth ? "..." : "");
}

void code_put(struct buf *out, const struct tracer_reader *reader, struct code code)
{
	const char *object = basename(reader_string(reader, code.frame->object));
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
	code_for_each(reader, stack, code)
	{
		enum code_origin origin = code_origin(reader, code);
		if (origin == CODE_PROGRAM)
			return code;
		if (origin > best_origin) {
			best = code;
			best_origin = origin;
		}
	}
	return best;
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

void code_put_with_callers(struct buf *out, const struct tracer_reader *reader, struct code code,
			   size_t count)
{
	if (!code.stack)
		return;
	code_put(out, reader, code);
	if (!callers_put(out, reader, code, count - 1, true))
		callers_put(out, reader, code, count - 1, false);
}
