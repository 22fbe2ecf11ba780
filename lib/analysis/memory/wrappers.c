#include "analysis/memory/wrappers.h"

#include <fnmatch.h>

static const char *const allocators[] = {
	"operator new*", "malloc", "calloc", "realloc", "tc_new*", "mi_new*", NULL,
};

/* Its allocator only at a stack's inner end: every goroutine's root has such a name too. */
static const char *const go_runtime[] = { "runtime.*", "internal/runtime/*", NULL };

/* Some say "malloc" and mean it as a word, as in xmalloc, zmalloc_usable and sqlite3Malloc. */
static const char *const wrappers[] = {
	"*[mM]alloc",
	"*[cC]alloc",
	"*[rR]ealloc",
	"*[a-z]malloc_*",
	"*[a-z]calloc_*",
	"*[a-z]realloc_*",
	"*[a-z0-9]Malloc[A-Z]*",
	"*malloc0",
	"*reallocarray",
	"*memalign",
	"*strdup",
	"*strndup",
	"*asprintf*",
	"operator new*",
	"std::*",
	"void std::*",
	"__gnu_cxx::*",
	"__rust_*",
	"__rdl_*",
	"alloc::*",
	"<alloc::*",
	NULL,
};

static bool name_matches(const char *name, const char *const *globs)
{
	for (; globs && *globs; globs++)
		if (fnmatch(*globs, name, 0) == 0)
			return true;
	return false;
}

uint32_t stack_skip_allocator(const struct tracer_reader *reader, uint32_t stack)
{
	for (struct stack_node node; stack && (node = reader_stack(reader, stack)).callers;) {
		const struct frame *frame = reader_frame(reader, node.frame);
		const char *name = reader_function(reader, frame, frame->name_count - 1);
		if (!name_matches(name, allocators) && !name_matches(name, go_runtime) &&
		    !strstr(reader_string(reader, frame->object), "/libjemalloc.so"))
			break;
		stack = node.callers;
	}
	return stack;
}

static struct caller caller_of(const struct tracer_reader *reader, const struct frame *frame,
			       uint32_t index)
{
	return (struct caller){
		.function = reader_function(reader, frame, index),
		.file = reader_string(reader, frame->names[index].file),
		.object = reader_string(reader, frame->object),
		.line = frame->names[index].line,
	};
}

struct caller stack_direct_caller(const struct tracer_reader *reader, uint32_t stack)
{
	if (!stack)
		return (struct caller){ "[unknown]", "", "", 0 };
	return caller_of(reader, reader_frame(reader, reader_stack(reader, stack).frame), 0);
}

static bool code_is_wrapper(const struct tracer_reader *reader, struct code code,
			    const char *const *globs)
{
	const char *outermost = reader_function(reader, code.frame, code.frame->name_count - 1);
	struct caller caller = caller_of(reader, code.frame, code.name_index);
	/* Inlined names lack their namespace, so what was inlined into a wrapper is one. */
	return name_matches(outermost, wrappers) || name_matches(outermost, globs) ||
	       strstr(caller.file, "/include/c++/") || name_matches(caller.function, wrappers) ||
	       name_matches(caller.function, globs);
}

struct code code_past_wrappers(const struct tracer_reader *reader, uint32_t stack,
			       const char *const *globs)
{
	struct code code = code_first(reader, stack);
	while (code.stack && code_is_wrapper(reader, code, globs))
		code = code_next(reader, code);
	return code.stack ? code : code_first(reader, stack);
}

struct caller stack_caller_past_wrappers(const struct tracer_reader *reader, uint32_t stack,
					 const char *const *globs)
{
	struct code code = code_first(reader, stack);
	while (code.stack && (!code_is_named(code) || code_is_wrapper(reader, code, globs)))
		code = code_next(reader, code);
	return code.stack ? caller_of(reader, code.frame, code.name_index)
			  : stack_direct_caller(reader, stack);
}

struct code code_of_allocation(const struct tracer_reader *reader, uint32_t stack)
{
	/* A page may be first touched deep inside the allocator. */
	uint32_t outside = stack;
	code_for_each(reader, stack, code)
		if (name_matches(code_function(reader, code), allocators) ||
		    strstr(reader_string(reader, code.frame->object), "/libjemalloc.so"))
			outside = reader_stack(reader, code.stack).callers ?: outside;
	code_for_each(reader, outside, code)
		if (code_origin(reader, code) == CODE_PROGRAM &&
		    !code_is_wrapper(reader, code, NULL))
			return code;
	return code_telling(reader, outside);
}
