/*
 * What every hook does around the real allocator. A block that is not sampled costs a subtraction
 * when it is allocated and two loads when it is freed.
 *
 * No hook waits for a lock or makes a system call, so none can deadlock, change errno, or fall foul
 * of a seccomp filter that the program installs later.
 */
#pragma once

#include "target/hooks/host.h"
#include "target/hooks/tables.h"
#include "target/hooks/walk.h"
#include "target_arch.h"
#include "wire/hook_session.h"

#pragma GCC visibility push(hidden)

/* Signal handlers can nest hooks. A thread at this depth counts its blocks as lost. */
#define NESTING_LIMIT 4

/* A thread's part in one session. A zeroed one is a new thread's in the first. */
struct heap_thread {
	uint64_t credit; /* Bytes until the next sample. 0 sends every call the slow way. */
	/* One entry point may call another, as operator new does malloc; a block counts once. */
	const void *allocated, *freeing;
	bool in_python; /* Python's allocator is running, and its own hook will see the block. */
	uint8_t nesting, session;
	uint32_t token, shard;
	uint64_t identity, random, capture_clock;
	struct walk_hints hints;
};

extern struct hook_session hook_sessions[HOOK_SESSION_COUNT];

/* With one session, these two are constants. */
static inline struct hook_session *session_of(const struct heap_thread *thread)
{
	return &hook_sessions[thread->session % HOOK_SESSION_COUNT];
}

static inline struct hook_tables *tables_of(const struct heap_thread *thread)
{
	return &hook_tables[thread->session % HOOK_SESSION_COUNT];
}

/* The preload library defines this. */
struct heap_thread *heap_thread_self(void);

/* Tells the recording of this thread, and so of its process. */
void heap_introduce(struct heap_thread *thread);

/* A call in progress: frame is the hook's own THIS_FRAME. */
struct heap_call {
	void *const *frame;
	bool from_python; /* The thread holds the interpreter's lock. */
};

/* False if the block is left to an outer hook. */
bool heap_send_alloc(struct heap_thread *thread, const void *block, size_t size,
		     struct heap_call call);
void heap_send_free(struct heap_thread *thread, const void *block);

/* A realloc in progress. value is as in a heap_record, or 0 if the old block is not recorded. */
struct heap_resize {
	uint64_t value, began;
};

struct heap_resize heap_resize_prepare(struct heap_thread *thread, const void *block);
void heap_resize_send(struct heap_thread *thread, struct heap_resize resize, bool failed);

static inline size_t heap_hash(const void *block)
{
	return (uintptr_t)block * 0x9e3779b97f4a7c15ULL >> (64 - FILTER_BITS);
}

static inline void *heap_allocated(struct heap_thread *thread, void *block, size_t size,
				   struct heap_call call)
{
	if (unlikely(!block) || block == thread->allocated)
		return block;
	if (likely(size < thread->credit))
		thread->credit -= size;
	else if (!heap_send_alloc(thread, block, size, call))
		return block;
	thread->allocated = block;
	return block;
}

static inline bool heap_may_have_recorded(size_t session, const void *block)
{
	uint8_t *filter = &hook_tables[session % HOOK_SESSION_COUNT].filter[heap_hash(block)];
	return unlikely(__atomic_load_n(filter, __ATOMIC_RELAXED) |
			hook_sessions[session % HOOK_SESSION_COUNT].every_block) &&
	       block;
}

/* Whether the block may be a recorded one whose free no outer hook has seen. */
static inline bool heap_freeing(struct heap_thread *thread, const void *block)
{
	bool wanted = heap_may_have_recorded(thread->session, block) && block != thread->freeing;
	thread->freeing = block;
	return wanted;
}

static inline struct heap_resize heap_resize_begin(struct heap_thread *thread, const void *old)
{
	return heap_freeing(thread, old) ? heap_resize_prepare(thread, old)
					 : (struct heap_resize){ 0 };
}

static inline void *heap_resize_end(struct heap_thread *thread, struct heap_resize resize,
				    void *block, size_t size)
{
	thread->freeing = NULL;
	if (resize.value)
		heap_resize_send(thread, resize, !block && size);
	return block;
}

/* These are macros so that the frame is the hook's. `call` may throw in the preload library. */
#define HEAP_ALLOCATE(thread, size, call) \
	((thread)->allocated = NULL,      \
	 heap_allocated((thread), (call), (size), (struct heap_call){ THIS_FRAME }))

#define HEAP_REALLOCATE(thread, old, size, call)                                           \
	({                                                                                 \
		struct heap_resize resize_ = heap_resize_begin((thread), (old));           \
		HEAP_ALLOCATE(thread, size, heap_resize_end(thread, resize_, call, size)); \
	})

#define HEAP_FREE(thread, block, call)                                                          \
	(heap_freeing((thread), (block)) ? heap_send_free((thread), (block)) : (void)0, (call), \
	 (void)((thread)->freeing = NULL))

#pragma GCC visibility pop
