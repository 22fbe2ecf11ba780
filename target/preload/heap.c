/* Chooses the blocks to record, and writes them into the recording's user ring. */
#include "heap.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "target/common/unseen.h"
#include "walk.h"
#include "wire/user_ring.h"

#define PATIENCE_NS (5 * SEC)
#define EPOCH_SPREAD 0x9e3779b97f4a7c15
#define PID_BITS 22
#define BUCKET_SLOTS 7
#define NESTING_LIMIT 4
#define RING_NAME "/memfd:tracer-ring"

enum heap_state {
	HEAP_UNKNOWN,
	HEAP_CONNECTING,
	HEAP_ON,
	HEAP_OFF,
};

static struct {
	enum heap_state state;
	struct user_ring *ring;
	uint64_t interval;
	/* A time and the pid, in a page that the kernel zeroes in a child however it was forked. */
	uint64_t *identity;
	bool shares_ids; /* The process is in the writer's pid namespace. */
	uint64_t unloads;
} heap;

static __thread struct {
	uint64_t identity, random;
	uint32_t tid, shard;
	unsigned
		nesting; /* By signal handlers, or by an interposed libc function that allocates. */
} thread;

__thread struct heap_thread heap_thread;
uint8_t heap_filter[1 << FILTER_BITS];

/* The sampled blocks, by heap_hash(). A bucket that has overflowed claims every block. */
static struct {
	const void *blocks[BUCKET_SLOTS];
	uint64_t overflowed;
} sampled[1 << FILTER_BITS];

/* Hashes of the stacks that the writer has. One that is pushed out is only sent again. */
static uint64_t sent_stacks[1 << 16];

/* The path is into the client's /proc/PID/fd, and may outlive it: open nothing but a ring. */
static struct user_ring *ring_map(const char *path)
{
	char name[sizeof(RING_NAME) - 1];
	struct stat status;
	if (readlink(path, name, sizeof(name)) != sizeof(name) ||
	    memcmp(name, RING_NAME, sizeof(name)) != 0)
		return NULL;
	scoped_fd fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;
	struct user_ring *ring =
		mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return NULL;
	madvise(ring, (size_t)status.st_size, MADV_DONTDUMP);
	return ring->magic == USER_RING_MAGIC ? ring : NULL;
}

static enum heap_state heap_connect(void)
{
	const char *path = secure_getenv(HEAP_RING_VARIABLE);
	const char *interval = secure_getenv(HEAP_INTERVAL_VARIABLE);
	if (!path || !interval)
		return HEAP_OFF;
	heap.ring = ring_map(path);
	heap.interval = strtoull(interval, NULL, 10);
	heap.identity = mmap(NULL, sizeof(*heap.identity), PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (!heap.ring || heap.identity == MAP_FAILED ||
	    madvise(heap.identity, sizeof(*heap.identity), MADV_WIPEONFORK) < 0)
		return HEAP_OFF;
	if (heap.interval == 1)
		memset(heap_filter, 1, sizeof(heap_filter));
	return HEAP_ON;
}

/* Threads come only after the constructors, so whoever sees HEAP_CONNECTING is nested in it. */
static __attribute__((noinline)) enum heap_state heap_first_use(void)
{
	KEEP_ERRNO;
	enum heap_state state = HEAP_UNKNOWN;
	if (environ && __atomic_compare_exchange_n(&heap.state, &state, HEAP_CONNECTING, false,
						   __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE)) {
		state = heap_connect();
		__atomic_store_n(&heap.state, state, __ATOMIC_RELEASE);
	}
	return state;
}

/*
 * A control call would undo a pthread_setname_np() that came in its middle, and a new thread is
 * just when that comes. So further threads make one only if the writer knows them by other ids.
 */
static __attribute__((noinline)) void thread_introduce(void)
{
	KEEP_ERRNO;
	uint64_t identity = __atomic_load_n(heap.identity, __ATOMIC_ACQUIRE);
	uint64_t fresh = now_ns() << PID_BITS | (uint64_t)getpid();
	struct stat status;
	if (!identity)
		heap.shares_ids = stat("/proc/self/ns/pid", &status) == 0 &&
				  status.st_ino == heap.ring->reader_namespace;
	bool first =
		!identity && __atomic_compare_exchange_n(heap.identity, &identity, fresh, false,
							 __ATOMIC_RELEASE, __ATOMIC_ACQUIRE);
	thread.tid = (uint32_t)gettid();
	thread.shard = thread.tid % heap.ring->shape.shard_count;
	thread.random = fresh ^ (uint64_t)thread.tid << 42;
	if (first || !heap.shares_ids)
		control_call(CONTROL_HELLO, (uint64_t)getpid() << 32 | thread.tid, 0);
	thread.identity = first ? fresh : identity;
}

/* Whether records are wanted. If so, the caller ends with thread.nesting--. */
static inline bool heap_enter(void)
{
	enum heap_state state = __atomic_load_n(&heap.state, __ATOMIC_ACQUIRE);
	if (unlikely(state == HEAP_UNKNOWN))
		state = heap_first_use();
	if (unlikely(state != HEAP_ON || user_ring_closed(heap.ring))) {
		if (state >= HEAP_ON)
			heap_thread.credit = UINT64_MAX;
		return false;
	}
	if (unlikely(thread.nesting >= NESTING_LIMIT)) {
		__atomic_fetch_add(&heap.ring->lost, 1, __ATOMIC_RELAXED);
		return false;
	}
	thread.nesting++;
	if (unlikely(!thread.identity ||
		     thread.identity != __atomic_load_n(heap.identity, __ATOMIC_RELAXED)))
		thread_introduce();
	return true;
}

/* With their parent's credit, workers that do the same would all be sampled, or none of them. */
static void credit_forget(void)
{
	heap_thread.credit = 0;
}

/* Tells the writer that the process has the library, even if it never allocates. */
__attribute__((constructor)) static void heap_load(void)
{
	UNSEEN_SCOPE;
	if (!heap_enter())
		return;
	thread.nesting--;
	pthread_atfork(NULL, NULL, credit_forget);
}

static inline struct user_ring_producer producer_get(void)
{
	return (struct user_ring_producer){ heap.ring, thread.tid, thread.shard, PATIENCE_NS };
}

static inline void record_commit(struct user_ring_producer *producer, struct record *record,
				 unsigned kind, size_t size)
{
	*record = (struct record){
		.time = now_ns(),
		.pid = (uint32_t)(thread.identity % (1 << PID_BITS)),
		.tid = thread.tid,
		.kind = (uint16_t)kind,
		.cpu = (uint16_t)sched_getcpu(),
		.size = (uint32_t)size,
	};
	user_ring_commit(producer, record);
	thread.shard = producer->shard;
}

static inline uint64_t freed_value(const void *block)
{
	return (uintptr_t)block | (block == heap_thread.allocated ? HEAP_TEMPORARY : 0);
}

/* A stack that has been sent is only hashed. A new one is walked again, straight into the ring. */
static void alloc_send(const void *block, size_t size, void *const *frame)
{
	uint64_t salt = thread.identity + (__atomic_load_n(&heap.unloads, __ATOMIC_RELAXED) << 48);
	salt += clock_ns(CLOCK_MONOTONIC_COARSE) / HEAP_KEY_LIFE_NS * EPOCH_SPREAD;
	struct walk hashed = { .limit = HEAP_DEPTH_LIMIT, .hash = salt };
	walk_stack(&hashed, frame);
	uint64_t key = hashed.hash | 1, *slot = &sent_stacks[(key >> 32) % ARRAY_SIZE(sent_stacks)];
	struct walk copied = { .limit = hashed.count + 1 };
	bool known = __atomic_load_n(slot, __ATOMIC_ACQUIRE) == key;

	struct user_ring_producer producer = producer_get();
	struct heap_alloc_record *record = (void *)user_ring_begin(
		&producer, (uint32_t)(sizeof(*record) + (known ? 0 : 8 * copied.limit)));
	if (!record)
		return;
	record->addr = (uintptr_t)block;
	record->size = size;
	record->stack_key = key;
	if (!known) {
		copied.frames = record->frames;
		copied.limit = MIN(copied.limit, HEAP_DEPTH_LIMIT);
		walk_stack(&copied, frame);
	}
	record_commit(&producer, &record->header, RAW_HEAP_ALLOC,
		      sizeof(*record) + 8 * copied.count);
	if (!known)
		__atomic_store_n(slot, key, __ATOMIC_RELEASE);
}

static bool bucket_swap(size_t hash, const void *from, const void *to)
{
	for (size_t i = 0; i < BUCKET_SLOTS; i++) {
		const void **slot = &sampled[hash].blocks[i], *expected = from;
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
	if (heap.interval != 1 &&
	    (bucket_swap(hash, NULL, block) ||
	     !__atomic_exchange_n(&sampled[hash].overflowed, true, __ATOMIC_RELAXED)))
		__atomic_fetch_add(&heap_filter[hash], 1, __ATOMIC_RELAXED);
}

static bool sampled_remove(const void *block)
{
	size_t hash = heap_hash(block);
	if (heap.interval == 1)
		return true;
	if (!bucket_swap(hash, block, NULL))
		return __atomic_load_n(&sampled[hash].overflowed, __ATOMIC_RELAXED);
	__atomic_fetch_sub(&heap_filter[hash], 1, __ATOMIC_RELAXED);
	return true;
}

static uint64_t distance_draw(void)
{
	thread.random = thread.random * 6364136223846793005ULL + 1442695040888963407ULL;
	return heap_sample_distance(heap.interval, (uint32_t)(thread.random >> 32));
}

/* For a block that has used up the credit, or is the thread's first. */
static bool block_chosen(size_t size)
{
	if (heap.interval == 1)
		return true;
	uint64_t credit = heap_thread.credit ?: distance_draw();
	heap_thread.credit = size < credit ? credit - size : distance_draw();
	return size >= credit;
}

void heap_send_alloc(const void *block, size_t size, void *const *frame)
{
	UNSEEN_SCOPE;
	if (!heap_enter())
		return;
	if (block_chosen(size)) {
		sampled_add(block);
		alloc_send(block, size, frame);
	}
	thread.nesting--;
}

void heap_send_free(const void *block)
{
	UNSEEN_SCOPE;
	if (!sampled_remove(block) || !heap_enter())
		return;
	struct user_ring_producer producer = producer_get();
	struct heap_record *record = (void *)user_ring_begin(&producer, sizeof(*record));
	if (record) {
		record->value = freed_value(block);
		record_commit(&producer, &record->header, RAW_HEAP_FREE, sizeof(*record));
	}
	thread.nesting--;
}

struct heap_resize heap_resize_begin(const void *block)
{
	UNSEEN_SCOPE;
	if (!sampled_remove(block))
		return (struct heap_resize){ 0 };
	return (struct heap_resize){ freed_value(block), now_ns() };
}

void heap_resize_end(struct heap_resize resize, bool failed)
{
	UNSEEN_SCOPE;
	if (failed)
		sampled_add((const void *)(resize.value & ~HEAP_TEMPORARY));
	if (failed || !heap_enter())
		return;
	struct user_ring_producer producer = producer_get();
	struct heap_resize_record *record = (void *)user_ring_begin(&producer, sizeof(*record));
	if (record) {
		record->value = resize.value;
		record->began = resize.began;
		record_commit(&producer, &record->header, RAW_HEAP_RESIZE, sizeof(*record));
	}
	thread.nesting--;
}

void heap_code_unloaded(void)
{
	if (__atomic_load_n(&heap.state, __ATOMIC_RELAXED) != HEAP_ON)
		return;
	walk_forget();
	__atomic_fetch_add(&heap.unloads, 1, __ATOMIC_RELAXED);
}
