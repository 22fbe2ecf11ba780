#include "target/hooks/send.h"

#include "target/hooks/python.h"
#include "target_arch.h"

/* A capture costs about 10 us, so at this pace they take 4% of a thread's time at most. */
#define CAPTURE_SPACING_NS (250 * USEC)
#define CAPTURE_BURST 128
/* Besides the stack, a capture holds registers and a runtime's frames. */
#define CAPTURE_OVERHEAD (8 * KIB)
#define PAUSES_PER_TRY 64

void send_hello(struct heap_thread *thread)
{
	uint32_t token = 0;
	while (!token)
		token = __atomic_add_fetch(&session_of(thread)->ring->last_token, 1,
					   __ATOMIC_RELAXED);
	session_of(thread)->trap(TRAP_HELLO, token, NULL);
	thread->token = token;
	thread->shard = token % session_of(thread)->shape.shard_count;
}

/* Room in a shard, locked. */
struct slot {
	struct record *record;
	struct user_ring_shard *shard;
};

/* The writer frees the shards that dead threads have left locked. */
static inline struct slot slot_try(struct heap_thread *thread, uint32_t size)
{
	const struct user_ring_shape *shape = &session_of(thread)->shape;
	for (uint32_t tries = 0, index = thread->shard; tries < shape->shard_count; tries++) {
		struct user_ring_shard *shard = &session_of(thread)->ring->shards[index];
		uint32_t nobody = 0;
		if (unlikely(!__atomic_compare_exchange_n(&shard->owner, &nobody, thread->token,
							  false, __ATOMIC_ACQUIRE,
							  __ATOMIC_RELAXED))) {
			thread->shard = index = (index + 1) % shape->shard_count;
			continue;
		}
		uint64_t head = shard->head;
		if (head + size - shard->known_tail > shape->shard_size)
			shard->known_tail = __atomic_load_n(&shard->tail, __ATOMIC_ACQUIRE);
		if (likely(head + size - shard->known_tail <= shape->shard_size))
			return (struct slot){ (void *)((char *)session_of(thread)->ring +
						       user_ring_offset(shape, index, head)),
					      shard };
		__atomic_store_n(&shard->owner, 0, __ATOMIC_RELEASE);
		break;
	}
	return (struct slot){ 0 };
}

/* A wait for the writer. It starts zeroed. */
struct patience {
	uint64_t last_beat, heard;
};

/*
 * Spins for a moment, since sleeping is a system call. False if there is no use in waiting on.
 * After one thread has given up, no other waits.
 */
static bool writer_await(struct heap_thread *thread, struct patience *patience)
{
	struct user_ring *ring = session_of(thread)->ring;
	uint64_t beat = __atomic_load_n(&ring->heartbeat, __ATOMIC_RELAXED);
	if (session_of(thread)->never_waits || user_ring_closed(ring) ||
	    !recorder_lives(session_of(thread)) ||
	    __atomic_load_n(&ring->given_up, __ATOMIC_RELAXED) == beat + 1)
		return false;
	uint64_t now = host_clock_ns(CLOCK_MONOTONIC);
	if (!patience->heard || beat != patience->last_beat)
		*patience = (struct patience){ beat, now };
	if (now - patience->heard > HEAP_PATIENCE_NS)
		__atomic_store_n(&ring->given_up, beat + 1, __ATOMIC_RELAXED);
	for (int i = 0; i < PAUSES_PER_TRY; i++)
		spin_pause();
	return true;
}

static __attribute__((noinline)) struct slot slot_wait(struct heap_thread *thread, uint32_t size)
{
	for (struct patience patience = { 0 }; writer_await(thread, &patience);) {
		struct slot slot = slot_try(thread, size);
		if (slot.record)
			return slot;
	}
	__atomic_fetch_add(&session_of(thread)->ring->lost, 1, __ATOMIC_RELAXED);
	return (struct slot){ 0 };
}

static inline struct slot slot_begin(struct heap_thread *thread, size_t size)
{
	struct slot slot = slot_try(thread, (uint32_t)size);
	return likely(slot.record) ? slot : slot_wait(thread, (uint32_t)size);
}

static inline void slot_commit(struct heap_thread *thread, struct slot slot, unsigned kind,
			       size_t size)
{
	unsigned cpu = RECORD_NO_CPU;
	host.getcpu(&cpu, NULL, NULL);
	*slot.record = (struct record){
		.time = host_clock_ns(CLOCK_MONOTONIC),
		.tid = thread->token,
		.kind = (uint16_t)kind,
		.cpu = (uint16_t)cpu,
		.size = (uint32_t)size,
	};
	__atomic_store_n(&slot.shard->head, slot.shard->head + size, __ATOMIC_RELEASE);
	__atomic_store_n(&slot.shard->owner, 0, __ATOMIC_RELEASE);
}

void send_free(struct heap_thread *thread, struct heap_resize freed)
{
	size_t size = freed.began ? sizeof(struct heap_resize_record) : sizeof(struct heap_record);
	struct slot slot = slot_begin(thread, size);
	if (!slot.record)
		return;
	((struct heap_record *)slot.record)->value = freed.value;
	if (freed.began)
		((struct heap_resize_record *)slot.record)->began = freed.began;
	slot_commit(thread, slot, freed.began ? RAW_HEAP_RESIZE : RAW_HEAP_FREE, size);
}

static inline uint64_t lasting_key(uint64_t hash)
{
	return (hash | 1) & ~(uint64_t)HEAP_KEY_ONCE;
}

static inline uint64_t *sent_slot(struct heap_thread *thread, uint64_t key)
{
	return &tables_of(thread)
			->sent_stacks[(key >> 32) % ARRAY_SIZE(tables_of(thread)->sent_stacks)];
}

static inline bool key_is_sent(struct heap_thread *thread, uint64_t key)
{
	return __atomic_load_n(sent_slot(thread, key), __ATOMIC_ACQUIRE) == key;
}

/* A token bucket: capture_clock is when the thread's captures so far will have been paid for. */
static bool capture_is_affordable(struct heap_thread *thread)
{
	uint64_t now = host_clock_ns(CLOCK_MONOTONIC);
	if (now + CAPTURE_BURST * CAPTURE_SPACING_NS < thread->capture_clock)
		return false;
	thread->capture_clock = MAX(thread->capture_clock, now) + CAPTURE_SPACING_NS;
	return true;
}

/* The kernel's buffer drops what does not fit, be it a capture or a record that must count. */
static bool capture_room_take(struct heap_thread *thread, const struct walk *walk, bool waits)
{
	__s64 *room = &session_of(thread)->ring->capture_room;
	__s64 size = (__s64)walk->stack_bytes + (__s64)CAPTURE_OVERHEAD;
	struct patience patience = { 0 };
	while (__atomic_load_n(room, __ATOMIC_RELAXED) <= 0 ||
	       __atomic_fetch_sub(room, size, __ATOMIC_RELAXED) <= 0)
		if (!waits || !writer_await(thread, &patience))
			return false;
	return true;
}

/*
 * The key for a stack that has more to it than the walk has found. BPF copies such a stack, with
 * the frames of any runtime, for the writer to unwind. Beyond the thread's allowance of copies, the
 * key is that of the walk.
 */
static __attribute__((noinline)) uint64_t
key_of_capture(struct heap_thread *thread, const struct walk *walk, struct heap_call call)
{
	uint64_t key = walk->hash;
	bool repeats = !walk->gave_up && call.from_python && python_frames_hash(&key);
	key = repeats ? lasting_key(key) : hash_add(key, thread->random++) | HEAP_KEY_ONCE;
	if (repeats && key_is_sent(thread, key))
		return key;
	bool must_count = repeats && session_of(thread)->every_block;
	if (!(must_count || capture_is_affordable(thread)) ||
	    !capture_room_take(thread, walk, must_count))
		return lasting_key(walk->hash);
	session_of(thread)->trap(TRAP_STACK, key, call.frame);
	return key;
}

/* A stack that has been sent is only hashed. A new one is walked again, straight into the ring. */
void send_alloc(struct heap_thread *thread, const void *block, size_t size, struct heap_call call)
{
	uint64_t era = host_clock_ns(CLOCK_MONOTONIC_COARSE) / HEAP_KEY_LIFE_NS;
	uint64_t salt = __atomic_load_n(&session_of(thread)->salt, __ATOMIC_RELAXED);
	struct walk hashed = {
		.limit = HEAP_DEPTH_LIMIT,
		.hash = hash_add(thread->identity, era << 32 ^ salt),
	};
	walk_stack(&hashed, &thread->hints, call.frame);
	bool has_more =
		hashed.gave_up || host.has_interpreter || call.from_python || python_runs_here();
	uint64_t key = has_more ? key_of_capture(thread, &hashed, call) : lasting_key(hashed.hash);
	bool known = key_is_sent(thread, key);

	struct walk copied = { .limit = MIN(hashed.count + 1, HEAP_DEPTH_LIMIT) };
	struct heap_alloc_record *record;
	struct slot slot = slot_begin(thread, sizeof(*record) + (known ? 0 : 8 * copied.limit));
	if (!(record = (void *)slot.record))
		return;
	record->addr = (uintptr_t)block;
	record->size = size;
	record->stack_key = key;
	/* After a capture too, which a full buffer may have lost. */
	if (!known) {
		copied.frames = record->frames;
		walk_stack(&copied, &thread->hints, call.frame);
	}
	slot_commit(thread, slot, RAW_HEAP_ALLOC, sizeof(*record) + 8 * copied.count);
	if (!known && !(key & HEAP_KEY_ONCE))
		__atomic_store_n(sent_slot(thread, key), key, __ATOMIC_RELEASE);
}
