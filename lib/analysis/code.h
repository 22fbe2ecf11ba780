/* Names the code in a stack for people: the few functions that tell it from other stacks. */
#pragma once

#include "reader/reader.h"

/* One function of a stack. A frame has several where calls were inlined. */
struct code {
	uint32_t stack; /* The part of the stack that starts with its frame; 0 after the last. */
	uint32_t name_index;
	const struct frame *frame;
};

struct code code_first(const struct tracer_reader *reader, uint32_t stack);
struct code code_next(const struct tracer_reader *reader, struct code code);

/* A function and its callers as one number, as in tracer_reader_frame(). A stack's id is one. */
static inline uint64_t code_position(struct code code)
{
	return (uint64_t)code.name_index << 32 | code.stack;
}

struct code code_at(const struct tracer_reader *reader, uint64_t position);

/* From the innermost. */
#define code_for_each(reader, stack_id, at) \
	for (struct code at = code_first(reader, stack_id); at.stack; at = code_next(reader, at))

static inline const char *code_function(const struct tracer_reader *reader, struct code code)
{
	return reader_function(reader, code.frame, code.name_index);
}

static inline bool code_is_named(struct code code)
{
	return code.frame->names[code.name_index].function;
}

/* Equal for the same function, whichever of its instructions the frame is at. */
uint64_t code_identity(struct code code);

/* From the least telling to the most. */
enum code_origin {
	CODE_MISSING, /* "[truncated]" */
	CODE_KERNEL,
	CODE_RUNTIME, /* libc, or a language's standard library, which most stacks go through. */
	CODE_LIBRARY, /* Go's standard packages, which tell more than its runtime. */
	CODE_PROGRAM,
};

enum code_origin code_origin(const struct tracer_reader *reader, struct code code);

/* Appends a name. One over the limit loses its templates and parameters, and then its middle. */
void function_put_within(struct buf *out, const char *name, size_t limit);
/* The same with a limit that suits a sentence. */
void function_put_short(struct buf *out, const char *name);
/* The same, and for a function without a name its place, as in "[libz.so.1+0x4f20]". */
void code_put(struct buf *out, const struct tracer_reader *reader, struct code code);

/* The innermost function of the most telling origin. Its stack is 0 if there is none. */
struct code code_telling(const struct tracer_reader *reader, uint32_t stack);
/* Its code_identity(), or 0: equal for the stacks that people would call by one function. */
uint64_t code_telling_identity(const struct tracer_reader *reader, uint32_t stack);
/* From this one outwards, the first function of the program's that a language's runtime runs. */
struct code code_script(const struct tracer_reader *reader, struct code code);
/* Appends "flush < save < main": this function and its most telling callers, count in all. */
void code_put_with_callers(struct buf *out, const struct tracer_reader *reader, struct code code,
			   size_t count);

/*
 * The index of the pattern that the innermost matching function matches, or -1. A pattern is a
 * name, or the start of one and a star. The list ends with NULL.
 */
int stack_match(const struct tracer_reader *reader, uint32_t stack, const char *const *patterns);
