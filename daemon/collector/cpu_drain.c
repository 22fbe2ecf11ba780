#include "collector/cpu_drain.h"

#include "base/thread.h"

/*
 * By tests/bench/bench_drain.py, a thread copies what 25 CPUs produce that do nothing but make
 * syscalls, but only what two or three do when each syscall brings its stack.
 */
#define CPUS_PER_THREAD 2
#define BLOCK_SIZE (256 * KIB)
/* A helper is worth waking for this part of a ring. */
#define SHARES_PER_RING 16
#define PREFETCH_DISTANCE 1024

/* A piece of the queue that one thread fills with runs. */
struct block {
	struct queue_run *run; /* The open one; NULL if there is no block. */
	unsigned char *next, *end;
	uint64_t end_position;
};

static void block_begin_run(struct block *block)
{
	block->run = (struct queue_run *)block->next;
	block->next += sizeof(*block->run);
}

static void block_end_run(struct block *block, const unsigned char *padded_end)
{
	queue_run_init(block->run, (size_t)(block->next - (unsigned char *)(block->run + 1)),
		       (size_t)(padded_end - block->next));
}

static void block_close(struct cpu_drain *drain, struct block *block)
{
	if (!block->run)
		return;
	pthread_mutex_lock(&drain->queue_lock);
	if (queue_give_back(drain->queue, block->end_position, (size_t)(block->end - block->next)))
		block->end = block->next;
	pthread_mutex_unlock(&drain->queue_lock);
	block_end_run(block, block->end);
	*block = (struct block){ 0 };
}

static bool block_replace(struct cpu_drain *drain, struct block *block, uint64_t backlog)
{
	block_close(drain, block);
	size_t size = MIN(backlog + 2 * sizeof(*block->run), BLOCK_SIZE);
	pthread_mutex_lock(&drain->queue_lock);
	unsigned char *start = (unsigned char *)queue_reserve(drain->queue, size);
	uint64_t end_position = drain->queue->head;
	pthread_mutex_unlock(&drain->queue_lock);
	if (!start)
		return false;
	*block = (struct block){ NULL, start, start + size, end_position };
	block_begin_run(block);
	return true;
}

static void ring_copy(struct cpu_drain *drain, struct bpf_ring *ring)
{
	struct block block = { 0 };
	struct ring_reading reading = ring_reading_begin(ring);
	for (; ring_reading_peek(&reading); ring_reading_advance(&reading)) {
		if (!reading.size) {
			ring_reading_skip(&reading);
			continue;
		}
		if (unlikely(!block.run || reading.size + sizeof(*block.run) >
						   (size_t)(block.end - block.next))) {
			if (!block_replace(drain, &block, reading.head - reading.tail))
				break;
		} else if (unlikely(reading.record->time < ring->last_time)) {
			block_end_run(&block, block.next);
			block_begin_run(&block);
		}
		__builtin_prefetch((const char *)reading.record + PREFETCH_DISTANCE);
		__builtin_prefetch(block.next + PREFETCH_DISTANCE, 1);
		ring_reading_copy(&reading, (struct record *)block.next);
		block.next += reading.size;
	}
	block_close(drain, &block);
	ring_reading_end(&reading);
}

static void take_rings(struct cpu_drain *drain)
{
	uint32_t i;
	while ((i = __atomic_fetch_add(&drain->taken, 1, __ATOMIC_RELAXED)) < drain->ring_count)
		ring_copy(drain, &drain->rings[(drain->first + i) % drain->ring_count]);
}

static void *helper_main(void *arg)
{
	struct cpu_drain *drain = arg;
	pthread_setname_np(pthread_self(), "tracer-drain");
	while (!TEMP_FAILURE_RETRY(sem_wait(&drain->work)) && !drain->ending) {
		take_rings(drain);
		sem_post(&drain->done);
	}
	return NULL;
}

static bool helper_start(struct cpu_drain *drain)
{
	int failure = thread_create_masked(&drain->helpers[drain->helper_count], NULL, helper_main,
					   drain);
	drain->helper_count += !failure;
	return !failure;
}

static uint32_t threads_wanted(const struct cpu_drain *drain)
{
	uint64_t backlog = 0, busy = 0;
	for (uint32_t i = 0; i < drain->ring_count && drain->thread_limit > 1; i++) {
		uint64_t bytes = bpf_ring_backlog(&drain->rings[i]);
		backlog += bytes;
		busy += bytes > 0;
	}
	uint64_t shares = backlog / ((drain->rings->mask + 1) / SHARES_PER_RING);
	return (uint32_t)MAX(MIN(MIN(shares, busy), drain->thread_limit), 1);
}

void cpu_drain_round(struct cpu_drain *drain)
{
	uint32_t helpers = threads_wanted(drain) - 1;
	/* With fewer than it wants, a round is only slower, and the rings count what that costs. */
	while (drain->helper_count < helpers && helper_start(drain))
		;
	helpers = MIN(helpers, drain->helper_count);
	/* When the queue is short of room, the CPUs take turns to go first. */
	drain->first = (drain->first + 1) % drain->ring_count;
	drain->taken = 0;
	for (uint32_t i = 0; i < helpers; i++)
		sem_post(&drain->work);
	take_rings(drain);
	/* One that has not found a CPU by now is not waited for. */
	while (helpers && !sem_trywait(&drain->work))
		helpers--;
	while (helpers--)
		TEMP_FAILURE_RETRY(sem_wait(&drain->done));
}

uint32_t cpu_drain_threads_for(uint32_t cpu_count)
{
	return howmany(cpu_count, CPUS_PER_THREAD);
}

void cpu_drain_init(struct cpu_drain *drain, struct bpf_ring *rings, uint32_t ring_count,
		    struct queue *queue, uint32_t thread_limit)
{
	*drain = (struct cpu_drain){
		.rings = rings,
		.ring_count = ring_count,
		.queue = queue,
		.thread_limit = MIN(thread_limit, DRAIN_THREAD_LIMIT),
		.queue_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	sem_init(&drain->work, 0, 0);
	sem_init(&drain->done, 0, 0);
}

void cpu_drain_deinit(struct cpu_drain *drain)
{
	drain->ending = true;
	for (uint32_t i = 0; i < drain->helper_count; i++)
		sem_post(&drain->work);
	while (drain->helper_count)
		pthread_join(drain->helpers[--drain->helper_count], NULL);
}
