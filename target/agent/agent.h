/*
 * The agent: target/hooks/ for a program that is running already. It needs no libc, no thread-local
 * storage and no relocations, and stays mapped for good. lib/agent/ puts it there.
 */
#pragma once

#include "target/hooks/heap.h"
#include "target_arch.h"
#include "wire/agent.h"

#pragma GCC visibility push(hidden)

#define THREAD_BITS 14

_Static_assert(HOOK_SESSION_COUNT == AGENT_SESSION_LIMIT, "see mk/target.mk");

struct agent_thread {
	uintptr_t pointer;     /* The thread pointer, or 0 if this entry is free. */
	uint32_t tid;	       /* A new thread often gets the pointer of one that has ended. */
	uintptr_t outer_frame; /* Of the hook that is in the allocator, or 0. */
	uint32_t generations[AGENT_SESSION_LIMIT];
	struct heap_thread parts[AGENT_SESSION_LIMIT];
} __attribute__((aligned(64)));

extern struct agent_control agent_control;
extern struct agent_thread agent_threads[1 << THREAD_BITS];

/* NULL if there is no room, which the sessions count as a loss. */
struct agent_thread *agent_thread_claim(uintptr_t pointer, uint32_t tid);
void agent_part_begin(struct agent_thread *thread, unsigned session);

static inline size_t agent_thread_home(uintptr_t pointer)
{
	return pointer * 0x9e3779b97f4a7c15ULL >> (64 - THREAD_BITS);
}

static inline uint32_t agent_tid(uintptr_t pointer)
{
	return *(const uint32_t *)(pointer + agent_control.program.tid_offset);
}

/* NULL unless the calling thread has the entry at which the search for it begins. */
static inline struct agent_thread *agent_thread_if_home(void)
{
	uintptr_t pointer = thread_pointer();
	struct agent_thread *thread = &agent_threads[agent_thread_home(pointer)];
	return likely(thread->pointer == pointer && thread->tid == agent_tid(pointer)) ? thread
										       : NULL;
}

static inline struct agent_thread *agent_thread_self(void)
{
	return agent_thread_if_home()
		       ?: agent_thread_claim(thread_pointer(), agent_tid(thread_pointer()));
}

static inline struct heap_thread *agent_part(struct agent_thread *thread, unsigned session)
{
	if (unlikely(thread->generations[session] != agent_control.leases[session].generation))
		agent_part_begin(thread, session);
	return &thread->parts[session];
}

static inline unsigned agent_listeners(void)
{
	return __atomic_load_n(&agent_control.listeners, __ATOMIC_ACQUIRE);
}

#define for_each_listener(session, listeners)       \
	for (unsigned left_ = (listeners), session; \
	     left_ && (session = (unsigned)__builtin_ctz(left_), true); left_ &= left_ - 1)

#pragma GCC visibility pop
