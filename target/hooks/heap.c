/* Chooses the blocks to record. */
#include "target/hooks/heap.h"

#include "target/common/unseen.h"
#include "target/hooks/send.h"

/* A new thread, or the one that a fork has left in a new process. */
static __attribute__((noinline)) void thread_renew(struct heap_thread *thread)
{
	uint64_t now = host_clock_ns(CLOCK_MONOTONIC), identity = 0;
	if (__atomic_compare_exchange_n(host.identity, &identity, now, false, __ATOMIC_RELAXED,
					__ATOMIC_RELAXED))
		identity = now;
	thread->random = hash_add(now, (uintptr_t)thread);
	thread->credit = 0;
	walk_hints_init(&thread->hints);
	send_hello(thread);
	thread->identity = identity;
}

static inline bool is_recording(const struct heap_thread *thread)
{
	const struct hook_session *session = session_of(thread);
	return session->ring && !user_ring_closed(session->ring) && recorder_lives(session);
}

/* Whether the thread may send records. If so, it ends with thread_leave(). */
static inline bool thread_enter(struct heap_thread *thread)
{
	if (!is_recording(thread))
		return false;
	if (unlikely(thread->nesting >= NESTING_LIMIT)) {
		__atomic_fetch_add(&session_of(thread)->ring->lost, 1, __ATOMIC_RELAXED);
		return false;
	}
	thread->nesting++;
	if (unlikely(!thread->identity ||
		     thread->identity != __atomic_load_n(host.identity, __ATOMIC_RELAXED)))
		thread_renew(thread);
	return true;
}

static inline void thread_leave(struct heap_thread *thread)
{
	thread->nesting--;
}

void heap_introduce(struct heap_thread *thread)
{
	UNSEEN_SCOPE;
	if (thread_enter(thread))
		thread_leave(thread);
}

static bool bucket_swap(struct heap_thread *thread, size_t hash, const void *from, const void *to)
{
	for (size_t i = 0; i < BUCKET_SLOTS; i++) {
		const void **slot = &tables_of(thread)->sampled[hash].blocks[i], *expected = from;
		if (__atomic_load_n(slot, __ATOMIC_RELAXED) == from &&
		    __atomic_compare_exchange_n(slot, &expected, to, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED))
			return true;
	}
	return false;
}

static void sampled_add(struct heap_thread *thread, const void *block)
{
	size_t hash = heap_hash(block);
	if (session_of(thread)->every_block)
		return;
	if (bucket_swap(thread, hash, NULL, block) ||
	    !__atomic_exchange_n(&tables_of(thread)->sampled[hash].overflowed, true,
				 __ATOMIC_RELAXED))
		__atomic_fetch_add(&tables_of(thread)->filter[hash], 1, __ATOMIC_RELAXED);
}

/* Whether the block may have been recorded. */
static bool sampled_remove(struct heap_thread *thread, const void *block)
{
	size_t hash = heap_hash(block);
	if (session_of(thread)->every_block)
		return true;
	if (!bucket_swap(thread, hash, block, NULL))
		return __atomic_load_n(&tables_of(thread)->sampled[hash].overflowed,
				       __ATOMIC_RELAXED);
	__atomic_fetch_sub(&tables_of(thread)->filter[hash], 1, __ATOMIC_RELAXED);
	return true;
}

static uint64_t distance_draw(struct heap_thread *thread)
{
	thread->random = thread->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return heap_sample_distance(session_of(thread)->interval, (uint32_t)(thread->random >> 32));
}

/* For a block that has used up the credit, or is the thread's first. */
static bool block_chosen(struct heap_thread *thread, size_t size)
{
	if (session_of(thread)->every_block)
		return true;
	uint64_t credit = thread->credit ?: distance_draw(thread);
	thread->credit = size < credit ? credit - size : distance_draw(thread);
	return size >= credit;
}

bool heap_send_alloc(struct heap_thread *thread, const void *block, size_t size,
		     struct heap_call call)
{
	if (thread->in_python)
		return false;
	UNSEEN_SCOPE;
	if (!thread_enter(thread)) {
		const struct user_ring *ring = session_of(thread)->ring;
		bool goes_on = (ring && user_ring_closed(ring) == USER_RING_NOT_YET) ||
			       is_recording(thread);
		thread->credit = goes_on ? 0 : UINT64_MAX;
		return true;
	}
	if (block_chosen(thread, size)) {
		sampled_add(thread, block);
		send_alloc(thread, block, size, call);
	}
	thread_leave(thread);
	return true;
}

static inline uint64_t freed_value(const struct heap_thread *thread, const void *block)
{
	return (uintptr_t)block | (block == thread->allocated ? HEAP_TEMPORARY : 0);
}

static inline void free_report(struct heap_thread *thread, struct heap_resize freed)
{
	if (!thread_enter(thread))
		return;
	send_free(thread, freed);
	thread_leave(thread);
}

void heap_send_free(struct heap_thread *thread, const void *block)
{
	UNSEEN_SCOPE;
	if (sampled_remove(thread, block))
		free_report(thread, (struct heap_resize){ freed_value(thread, block) });
}

struct heap_resize heap_resize_prepare(struct heap_thread *thread, const void *block)
{
	UNSEEN_SCOPE;
	if (!sampled_remove(thread, block))
		return (struct heap_resize){ 0 };
	return (struct heap_resize){ freed_value(thread, block), host_clock_ns(CLOCK_MONOTONIC) };
}

void heap_resize_send(struct heap_thread *thread, struct heap_resize resize, bool failed)
{
	UNSEEN_SCOPE;
	if (!failed)
		free_report(thread, resize);
	else
		sampled_add(thread, (const void *)(resize.value & ~HEAP_TEMPORARY));
}
