/*
 * What every hook does around the real allocator. A block that is not sampled costs a subtraction
 * when it is allocated and one byte's load when it is freed. Nothing here takes a lock.
 */
#pragma once

#include <dlfcn.h>

#include "preload.h"
#include "wire/heap_records.h"

#define FILTER_BITS 16

struct heap_thread {
	uint64_t credit; /* Bytes until the next sample. 0 sends every call the slow way. */
	/* One entry point may call another, as operator new does malloc; a block counts once. */
	const void *allocated, *freeing;
};

extern __thread struct heap_thread heap_thread __attribute__((visibility("hidden")));
/* Nonzero where a sampled block may have this hash; everywhere if all blocks are recorded. */
extern uint8_t heap_filter[1 << FILTER_BITS] __attribute__((visibility("hidden")));

void heap_send_alloc(const void *block, size_t size, void *const *frame);
void heap_send_free(const void *block);

/* A realloc in progress. value is as in a heap_record, or 0 if the old block is not recorded. */
struct heap_resize {
	uint64_t value, began;
};

struct heap_resize heap_resize_begin(const void *block);
void heap_resize_end(struct heap_resize resize, bool failed);
void heap_code_unloaded(void);

static inline size_t heap_hash(const void *block)
{
	return (uintptr_t)block * 0x9e3779b97f4a7c15ULL >> (64 - FILTER_BITS);
}

static inline void *heap_allocated(void *block, size_t size, void *const *frame)
{
	if (unlikely(!block) || block == heap_thread.allocated)
		return block;
	if (likely(size < heap_thread.credit))
		heap_thread.credit -= size;
	else
		heap_send_alloc(block, size, frame);
	heap_thread.allocated = block;
	return block;
}

/* Whether the block may be a recorded one whose free no outer hook has seen. */
static inline bool heap_freeing(const void *block)
{
	bool wanted = unlikely(__atomic_load_n(&heap_filter[heap_hash(block)], __ATOMIC_RELAXED)) &&
		      block && block != heap_thread.freeing;
	heap_thread.freeing = block;
	return wanted;
}

/* These are macros so that the frame is the exported function's. `call` may throw. */
#define HEAP_ALLOCATE(size, call) \
	(heap_thread.allocated = NULL, heap_allocated((call), (size), __builtin_frame_address(0)))

#define HEAP_FREE(block, call)                                          \
	(heap_freeing(block) ? heap_send_free(block) : (void)0, (call), \
	 (void)(heap_thread.freeing = NULL))

/* The definition that one of this library's hides. The linker gathers these into an array. */
struct next {
	const char *name;
	void *function; /* NULL if there is none. */
	bool known;
} __attribute__((aligned(32)));

void next_find(struct next *next);

static inline void *next_get(struct next *next)
{
	/* Other libraries' constructors run before this one's. */
	if (unlikely(!next->known))
		next_find(next);
	return next->function;
}

#define NEXT_NAMED(function, symbol)                                                       \
	({                                                                                 \
		static struct next next_                                                   \
			__attribute__((section("next_functions"))) = { .name = (symbol) }; \
		(__typeof__(&(function)))next_get(&next_);                                 \
	})
#define NEXT(function) NEXT_NAMED(function, #function)
