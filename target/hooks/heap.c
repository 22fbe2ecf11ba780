/* Chooses the blocks to record. */
#include "target/hooks/heap.h"

#include "target/common/unseen.h"
#include "target/hooks/send.h"

void heap_session_begin(struct heap_session session)
{
	heap.every_block = session.interval == 1;
	heap.session = session;
}

void heap_code_unloaded(void)
{
	if (!heap.session.ring)
		return;
	walk_forget();
	__atomic_fetch_add(&heap.unloads, 1, __ATOMIC_RELAXED);
}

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

static inline bool is_recording(void)
{
	return heap.session.ring && !user_ring_closed(heap.session.ring);
}

/* Whether the thread may send records. If so, it ends with thread_leave(). */
static inline bool thread_enter(struct heap_thread *thread)
{
	if (!is_recording())
		return false;
	if (unlikely(thread->nesting >= NESTING_LIMIT)) {
		__atomic_fetch_add(&heap.session.ring->lost, 1, __ATOMIC_RELAXED);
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

static bool bucket_swap(size_t hash, const void *from, const void *to)
{
	for (size_t i = 0; i < BUCKET_SLOTS; i++) {
		const void **slot = &hook_tables.sampled[hash].blocks[i], *expected = from;
		if (__atomic_load_n(slot, __ATOMIC_RELAXED) == from &&
		    __atomic_compare_exchange_n(slot, &expected, to, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED))
			return true;
	}
	return false;
}

static void sampled_add(const void *block)
{
	size_t hash = heap_hash(block);
	if (heap.every_block)
		return;
	if (bucket_swap(hash, NULL, block) ||
	    !__atomic_exchange_n(&hook_tables.sampled[hash].overflowed, true, __ATOMIC_RELAXED))
		__atomic_fetch_add(&hook_tables.filter[hash], 1, __ATOMIC_RELAXED);
}

/* Whether the block may have been recorded. */
static bool sampled_remove(const void *block)
{
	size_t hash = heap_hash(block);
	if (heap.every_block)
		return true;
	if (!bucket_swap(hash, block, NULL))
		return __atomic_load_n(&hook_tables.sampled[hash].overflowed, __ATOMIC_RELAXED);
	__atomic_fetch_sub(&hook_tables.filter[hash], 1, __ATOMIC_RELAXED);
	return true;
}

static uint64_t distance_draw(struct heap_thread *thread)
{
	thread->random = thread->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return heap_sample_distance(heap.session.interval, (uint32_t)(thread->random >> 32));
}

/* For a block that has used up the credit, or is the thread's first. */
static bool block_chosen(struct heap_thread *thread, size_t size)
{
	if (heap.every_block)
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
		thread->credit = is_recording() ? 0 : UINT64_MAX;
		return true;
	}
	if (block_chosen(thread, size)) {
		sampled_add(block);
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
	if (sampled_remove(block))
		free_report(thread, (struct heap_resize){ freed_value(thread, block) });
}

struct heap_resize heap_resize_prepare(struct heap_thread *thread, const void *block)
{
	UNSEEN_SCOPE;
	if (!sampled_remove(block))
		return (struct heap_resize){ 0 };
	return (struct heap_resize){ freed_value(thread, block), host_clock_ns(CLOCK_MONOTONIC) };
}

void heap_resize_send(struct heap_thread *thread, struct heap_resize resize, bool failed)
{
	UNSEEN_SCOPE;
	if (!failed)
		free_report(thread, resize);
	else
		sampled_add((const void *)(resize.value & ~HEAP_TEMPORARY));
}
