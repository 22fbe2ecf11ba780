/* Chooses the blocks to record, for each recording. */
#include "target/hooks/heap.h"

#include "target/common/unseen.h"
#include "target/hooks/send.h"

struct host host;
struct heap heap;
struct hook_tables hook_tables;

static void sessions_review(void)
{
	bool every_block = false;
	uint32_t count = 0;
	for (uint32_t i = 0; i < HEAP_SESSION_LIMIT; i++) {
		every_block |= heap.sessions[i].ring && heap.sessions[i].interval == 1;
		count = heap.sessions[i].ring ? i + 1 : count;
	}
	heap.every_block = every_block;
	__atomic_store_n(&heap.session_count, count, __ATOMIC_RELEASE);
}

void heap_session_begin(size_t index, struct heap_session session)
{
	struct user_ring *ring = take_ptr(session.ring);
	session.generation = ++heap.last_generation;
	heap.sessions[index] = session;
	/* No block may be seen whose free could be missed. */
	heap.every_block |= session.interval == 1;
	__atomic_store_n(&heap.sessions[index].ring, ring, __ATOMIC_RELEASE);
	sessions_review();
}

void heap_session_end(size_t index)
{
	__atomic_store_n(&heap.sessions[index].ring, NULL, __ATOMIC_SEQ_CST);
	sessions_review();
}

void heap_code_unloaded(void)
{
	if (!heap.session_count)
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
	for (size_t i = 0; i < HEAP_SESSION_LIMIT; i++)
		thread->producers[i].generation = 0;
	walk_hints_init(&thread->hints);
	thread->identity = identity;
}

/* Whether the thread may use the sessions. Either way it ends with thread_leave(). */
static inline bool thread_enter(struct heap_thread *thread, uint8_t *nesting)
{
	*nesting = thread->nesting;
	if (!__atomic_load_n(&heap.session_count, __ATOMIC_ACQUIRE))
		return false;
	thread->nesting = MIN(*nesting + 1, NESTING_LIMIT + 1);
	/* The injector unmaps a ring only once it has seen that no thread is in here. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (unlikely(!thread->identity ||
		     thread->identity != __atomic_load_n(host.identity, __ATOMIC_RELAXED)))
		thread_renew(thread);
	return true;
}

static inline void thread_leave(struct heap_thread *thread, uint8_t nesting)
{
	__atomic_store_n(&thread->nesting, nesting, __ATOMIC_RELEASE);
}

/* False if the session takes no record from this thread now. */
static inline bool sender_init(struct sender *sender, struct heap_thread *thread, size_t index)
{
	const struct heap_session *session = &heap.sessions[index];
	struct user_ring *ring = __atomic_load_n(&session->ring, __ATOMIC_ACQUIRE);
	if (!ring || user_ring_closed(ring))
		return false;
	if (unlikely(thread->nesting > NESTING_LIMIT)) {
		__atomic_fetch_add(&ring->lost, 1, __ATOMIC_RELAXED);
		return false;
	}
	*sender = (struct sender){ session, ring, thread, &thread->producers[index] };
	if (unlikely(sender->producer->generation != session->generation))
		send_hello(sender);
	return true;
}

void heap_introduce(struct heap_thread *thread)
{
	UNSEEN_SCOPE;
	struct sender sender;
	uint8_t nesting;
	if (thread_enter(thread, &nesting))
		for (size_t i = 0; i < heap.session_count; i++)
			sender_init(&sender, thread, i);
	thread_leave(thread, nesting);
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
	if (bucket_swap(hash, NULL, block) ||
	    !__atomic_exchange_n(&hook_tables.sampled[hash].overflowed, true, __ATOMIC_RELAXED))
		__atomic_fetch_add(&hook_tables.filter[hash], 1, __ATOMIC_RELAXED);
}

/* Whether some session may have recorded the block. */
static bool sampled_remove(const void *block)
{
	size_t hash = heap_hash(block);
	if (heap.every_block && heap.session_count == 1)
		return true;
	if (!bucket_swap(hash, block, NULL))
		return heap.every_block ||
		       __atomic_load_n(&hook_tables.sampled[hash].overflowed, __ATOMIC_RELAXED);
	__atomic_fetch_sub(&hook_tables.filter[hash], 1, __ATOMIC_RELAXED);
	return true;
}

static uint64_t distance_draw(const struct sender *sender)
{
	struct heap_thread *thread = sender->thread;
	thread->random = thread->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return heap_sample_distance(sender->session->interval, (uint32_t)(thread->random >> 32));
}

/* `spent` bytes have gone by unsampled since the producer's credit was last reckoned. */
static bool block_chosen(const struct sender *sender, size_t size, uint64_t spent)
{
	struct heap_producer *producer = sender->producer;
	uint64_t credit =
		producer->credit > spent ? producer->credit - spent : distance_draw(sender);
	producer->credit = size < credit ? credit - size : distance_draw(sender);
	return size >= credit;
}

bool heap_send_alloc(struct heap_thread *thread, const void *block, size_t size,
		     struct heap_call call)
{
	if (thread->in_python)
		return false;
	UNSEEN_SCOPE;
	/* A credit that was zeroed from outside makes every session draw anew. */
	uint64_t spent = thread->credit ? thread->granted - thread->credit : UINT64_MAX;
	uint64_t next = UINT64_MAX;
	uint8_t nesting;
	bool entered = thread_enter(thread, &nesting), added = false;
	for (size_t i = 0; entered && i < heap.session_count; i++) {
		struct sender sender;
		if (!sender_init(&sender, thread, i))
			continue;
		bool sampling = sender.session->interval > 1;
		bool chosen = !sampling || block_chosen(&sender, size, spent);
		next = MIN(next, sender.producer->credit);
		if (chosen && sampling && !added) {
			sampled_add(block);
			added = true;
		}
		if (chosen)
			send_alloc(&sender, block, size, call);
	}
	thread->credit = thread->granted = nesting < NESTING_LIMIT ? next : 0;
	thread_leave(thread, nesting);
	return true;
}

static inline uint64_t freed_value(const struct heap_thread *thread, const void *block)
{
	return (uintptr_t)block | (block == thread->allocated ? HEAP_TEMPORARY : 0);
}

/* A writer ignores the blocks that only another session has sampled. */
static inline void free_broadcast(struct heap_thread *thread, struct heap_resize freed)
{
	struct sender sender;
	uint8_t nesting;
	bool entered = thread_enter(thread, &nesting);
	for (size_t i = 0; entered && i < heap.session_count; i++)
		if (sender_init(&sender, thread, i))
			send_free(&sender, freed);
	thread_leave(thread, nesting);
}

void heap_send_free(struct heap_thread *thread, const void *block)
{
	UNSEEN_SCOPE;
	if (sampled_remove(block))
		free_broadcast(thread, (struct heap_resize){ freed_value(thread, block) });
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
		free_broadcast(thread, resize);
	else if (!heap.every_block || heap.session_count > 1)
		sampled_add((const void *)(resize.value & ~HEAP_TEMPORARY));
}
