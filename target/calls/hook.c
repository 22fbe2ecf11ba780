/*
 * Records the entry or exit of a patched function. This runs anywhere in a program, also in signal
 * handlers and before its C library is set up, so it uses no library, TLS or system call.
 */
#include <stdbool.h>

#include "arch/page.h"
#include "call_registers.h"
#include "target_arch.h"
#include "wire/call_hook.h"
#include "wire/call_records.h"

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)

/* About a quarter of a second without a sign of the writer. */
#define PATIENCE_TICKS (3ULL << 28)
/* A thread says hello again after 2^this of the writer's rounds: an id may have been reused. */
#define GREETING_LIFE_BITS 8
#define PAUSES_PER_TRY 64
#define PREFETCH_DISTANCE 768
#define CACHE_LINE 64

extern char own_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static const struct user_ring_shape shape = HOOK_RING_SHAPE;

struct sender {
	struct user_ring *ring;
	const volatile __u8 *trap;
	__u32 owner;
};

static inline struct hook_state *state(void)
{
	return (void *)((uintptr_t)own_start + HOOK_STATE_OFFSET);
}

static inline __u64 ticks(void)
{
	return ticks_and_cpu(&(__u16){ 0 });
}

/* The kernel takes the breakpoint away when the recorder dies. */
static inline bool recorder_listens(struct sender sender)
{
	return *sender.trap == state()->facts.breakpoint && !user_ring_closed(sender.ring);
}

static inline __u32 process_number(void)
{
	__u32 number = LOAD(state()->process);
	if (likely(number))
		return number;
	__atomic_compare_exchange_n(&state()->process, &number, hook_owner(ticks()), false,
				    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	return LOAD(state()->process);
}

/* Locks the shard if it has room. */
static inline bool shard_take(struct user_ring_shard *shard, __u32 from, __u32 owner)
{
	if (!__atomic_compare_exchange_n(&shard->owner, &from, owner, false, __ATOMIC_ACQUIRE,
					 __ATOMIC_RELAXED))
		return false;
	__u64 end = shard->head + sizeof(struct hook_record);
	if (unlikely(end - shard->known_tail > shape.shard_size))
		shard->known_tail = __atomic_load_n(&shard->tail, __ATOMIC_ACQUIRE);
	if (likely(end - shard->known_tail <= shape.shard_size))
		return true;
	__atomic_store_n(&shard->owner, 0, __ATOMIC_RELEASE);
	return false;
}

/* Takes any shard that `from` has, where 0 is nobody. Gives -1 if none of them has room. */
static int shard_find(struct sender sender, __u32 first, __u32 from)
{
	for (__u32 i = first; i < first + HOOK_SHARD_COUNT; i++) {
		struct user_ring_shard *shard = &sender.ring->shards[i % HOOK_SHARD_COUNT];
		if (LOAD(shard->owner) == from && shard_take(shard, from, sender.owner))
			return (int)(i % HOOK_SHARD_COUNT);
	}
	return -1;
}

/*
 * A signal handler that interrupts a hook and leaves by longjmp leaves a shard locked. One that
 * returns holds one shard at most for each handler under way, so half of them is no such case.
 */
static bool has_left_locks(struct sender sender)
{
	__u32 held = 0;
	for (__u32 i = 0; i < HOOK_SHARD_COUNT; i++)
		held += LOAD(sender.ring->shards[i].owner) == sender.owner;
	return held >= HOOK_SHARD_COUNT / 2;
}

/* Spins, since sleeping is a system call. After one thread has given up, no other waits. */
static __attribute__((noinline)) int shard_await(struct sender sender, __u32 first, __u64 *waited)
{
	struct user_ring *ring = sender.ring;
	__u64 began = 0, heard = 0, last_beat = 0;
	for (;;) {
		int index = shard_find(sender, first, has_left_locks(sender) ? sender.owner : 0);
		if (index < 0)
			index = shard_find(sender, first, 0);
		*waited = began ? ticks() - began : 0;
		if (index >= 0 || !recorder_listens(sender))
			return index;
		__u64 beat = LOAD(ring->heartbeat), now = ticks();
		if (LOAD(ring->given_up) == beat + 1)
			break;
		if (!began || beat != last_beat)
			heard = now;
		began = began ?: now;
		last_beat = beat;
		/* A writer that goes round and frees nothing is no better than a stalled one. */
		if (now - heard > PATIENCE_TICKS || now - began > 4 * PATIENCE_TICKS)
			__atomic_store_n(&ring->given_up, beat + 1, __ATOMIC_RELAXED);
		for (int i = 0; i < PAUSES_PER_TRY; i++)
			spin_pause();
	}
	__atomic_fetch_add(&ring->lost, 1, __ATOMIC_RELAXED);
	return -1;
}

static inline void record_fill(struct hook_record *record, const struct hook_site *site,
			       const struct call_registers *saved)
{
	uintptr_t sp = (uintptr_t)(saved + 1) + site->stack_offset;
	/* For a read, the kernel maps the ring's neighbouring pages too; for a write it does not.
	 */
	(void)*(volatile __u64 *)&record->args[5];
	record->key = site->key;
	record->sp = sp;
	/* A jump onto a new stack has nothing above it. A true return address is never so aligned.
	 */
	record->return_address = sp % SMALLEST_PAGE_SIZE ? *(const __u64 *)sp : 0;
	record->header.kind = RAW_CALL_PATCHED;
	if (site->is_entry)
		call_arguments(saved, record->args);
	else
		record->result = call_result(saved);
}

/* A greeting's low bits are the shard that the thread used last. */
static inline void session_record(unsigned number, const struct hook_site *site,
				  const struct call_registers *saved)
{
	const struct hook_session *session = &state()->sessions[number];
	struct sender sender = { (void *)session->ring, (void *)session->trap };
	if (unlikely(!recorder_listens(sender)))
		return;
	uintptr_t block = thread_pointer_or_zero();
	__u32 tid = likely(block) ? *(const __u32 *)(block + state()->facts.tid_offset) : 0;
	__u32 process = process_number();
	__u64 thread = hook_thread(process, tid), waited = 0;
	__u64 era = session->id + (LOAD(sender.ring->heartbeat) >> GREETING_LIFE_BITS);
	__u64 wanted = (hook_mix(thread ^ block << 16) + era) * HOOK_SHARD_COUNT;
	__u64 *greeting = &state()->greetings[number][tid % HOOK_GREETING_COUNT];
	__u64 last = LOAD(*greeting) - wanted;
	sender.owner = hook_owner(thread);
	if (unlikely(last >= HOOK_SHARD_COUNT)) {
		((void (*)(__u64))session->trap)(thread);
		last = tid % HOOK_SHARD_COUNT;
		__atomic_store_n(greeting, wanted + last, __ATOMIC_RELAXED);
	}
	int index = (int)last;
	if (unlikely(!shard_take(&sender.ring->shards[index], 0, sender.owner))) {
		if ((index = shard_await(sender, (__u32)last, &waited)) < 0)
			return;
		__atomic_store_n(greeting, wanted + (__u64)index, __ATOMIC_RELAXED);
	}

	struct user_ring_shard *shard = &sender.ring->shards[index];
	__u64 head = shard->head;
	__u32 size = site->is_entry ? sizeof(struct hook_record) : HOOK_EXIT_SIZE;
	struct hook_record *record =
		(void *)((char *)sender.ring + user_ring_offset(&shape, (__u32)index, head));
	record_fill(record, site, saved);
	record->waited = waited;
	record->header.pid = process;
	record->header.tid = tid;
	record->header.size = size;
	record->header.time = likely(state()->facts.has_quick_clock)
				      ? ticks_and_cpu_quickly(&record->header.cpu)
				      : ticks_and_cpu(&record->header.cpu);
	/* The next lock waits for this record's stores, so their lines must be here beforehand. */
	prefetch_for_write((char *)record + PREFETCH_DISTANCE);
	prefetch_for_write((char *)record + PREFETCH_DISTANCE + CACHE_LINE);
	__atomic_store_n(&shard->head, head + size, __ATOMIC_RELEASE);
	__atomic_store_n(&shard->owner, 0, __ATOMIC_RELEASE);
}

void tracer_call_record(const struct hook_site *site, const struct call_registers *saved);
void tracer_call_record(const struct hook_site *site, const struct call_registers *saved)
{
	unsigned listeners = LOAD(site->listeners) % (1 << HOOK_SESSION_LIMIT);
	for (; listeners; listeners &= listeners - 1)
		session_record((unsigned)__builtin_ctz(listeners), site, saved);
}
