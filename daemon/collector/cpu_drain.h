/*
 * Copies the CPUs' rings into the queue. The caller's thread does that alone while it can keep up;
 * for a larger backlog it wakes helpers, and each ring goes to whichever thread is free.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "collector/bpf_ring.h"
#include "shared/queue.h"

#define DRAIN_THREAD_LIMIT 64

struct cpu_drain {
	struct bpf_ring *rings;
	uint32_t ring_count;
	struct queue *queue;
	uint32_t thread_limit; /* With the caller's. */

	/* Private. */
	pthread_mutex_t queue_lock;
	sem_t work, done;
	uint32_t first, taken; /* The ring that the round began with, and how many have a thread. */
	bool ending;
	uint32_t helper_count;
	pthread_t helpers[DRAIN_THREAD_LIMIT];
};

/* How many threads a machine with that many CPUs may need. */
uint32_t cpu_drain_threads_for(uint32_t cpu_count);

/* Borrows the rings and the queue. Helpers start when first needed, with the caller's priority. */
void cpu_drain_init(struct cpu_drain *drain, struct bpf_ring *rings, uint32_t ring_count,
		    struct queue *queue, uint32_t thread_limit);
/* Sets each ring's `emptied`. Once it has returned, no helper touches the rings or the queue. */
void cpu_drain_round(struct cpu_drain *drain);
/* Accepts a zeroed one. */
void cpu_drain_deinit(struct cpu_drain *drain);
