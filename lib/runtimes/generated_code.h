/* What the runtimes that compile to machine code share. */
#pragma once

#include "arch/frame_exit.h"
#include "base/buf.h"
#include "base/vec.h"
#include "runtimes/runtime.h"

#define WORD_SIZE 8

/* These give 0 for memory that cannot be read. */
#define PEEK_DEFINE(bits)                                                                     \
	static inline uint##bits##_t peek##bits(struct runtime_process *process, uint64_t at) \
	{                                                                                     \
		uint##bits##_t n;                                                             \
		return runtime_read(process, at, &n, sizeof(n)) ? n : 0;                      \
	}
PEEK_DEFINE(8)
PEEK_DEFINE(16)
PEEK_DEFINE(32)
PEEK_DEFINE(64)

/* The unsigned field of a copied structure; 0 if it lies outside the copy. */
static inline uint64_t field_get(struct bytes copy, uint64_t offset, size_t size)
{
	uint64_t n = 0;
	if (offset <= copy.size && size <= copy.size - offset)
		memcpy(&n, copy.data + offset, size);
	return n;
}

/* Replaces what the buffer holds with a copy of the process's memory, of at most `limit` bytes. */
bool peek_bytes(struct runtime_process *process, uint64_t address, uint64_t size, uint64_t limit,
		struct buf *ret);
void utf8_put(struct buf *out, uint32_t point);
/* Appends a UTF-16 code unit as UTF-8. Two halves of a surrogate pair become one character. */
void utf16_put(struct buf *out, uint16_t unit, uint16_t *pending);

/* Memory that is freed all at once. A zeroed one is empty. */
struct pool {
	VEC(void *) blocks;
	size_t size;
};

/* Zeroed memory, or NULL. */
void *pool_allocate(struct pool *pool, size_t size);
void pool_deinit(struct pool *pool);

/* frame_exit_find() on the process's code: the query needs no reader. */
struct frame_exit generated_exit(struct runtime_process *process, struct frame_exit_query query,
				 uint64_t ip);
bool generated_follows_call(struct runtime_process *process, uint64_t ip);

/* A value of an exit that was found from this frame's ip. */
bool frame_value_get(struct runtime_stack *stack, const struct native_frame *frame,
		     struct frame_value value, uint64_t *ret);
/* The caller that the exit leads to. Where the exit has lost sp, the frame's own stands in. */
bool caller_by_exit(struct runtime_stack *stack, const struct native_frame *frame,
		    const struct frame_exit *exit, struct native_frame *ret);
/* The caller of a frame that ends with the saved frame pointer, at `link`, and the return. */
bool caller_by_link(struct runtime_stack *stack, const struct native_frame *frame, uint64_t link,
		    struct native_frame *ret);
/* The caller of code that has put nothing on the stack. */
bool caller_by_top(struct runtime_stack *stack, const struct native_frame *frame,
		   struct native_frame *ret);
