/*
 * Walks stacks ahead of their turn, on several threads, while the writer's own thread holds the
 * model still. The writer then takes a result only if nothing that it depends on has changed since,
 * and walks again otherwise. So the file is the same with any number of threads.
 */
#pragma once

#include <pthread.h>

#include "writer/stacks/walker.h"

/* What a result depends on. Equal ones give equal frames. */
struct walk_basis {
	const struct record *record;
	uint64_t process, code_revision, runtimes_revision, era;
	uint64_t pieces, parts;
};

struct walk_job {
	const struct raw_stack_regs *first; /* The capture's other records follow it. */
	struct walk_order order;	    /* Without a process, the job is passed over. */
	struct walk_basis basis;	    /* The pool fills in pieces and parts. */
	/* Private. */
	const struct walk_thread *thread;
	size_t start, count;
	uint64_t hash;
};

struct walk_thread {
	struct walk_pool *pool;
	size_t rank;
	pthread_t id;
	struct walker walker;
	struct capture capture;
	VEC(struct unwound_frame) frames;
};

#define WALK_THREAD_LIMIT 64

struct walk_pool {
	struct code_map *code;
	struct walk_thread *threads[WALK_THREAD_LIMIT]; /* The first stands for the caller's. */
	size_t started, active;
	VEC(struct walk_job) jobs;
	struct map by_first; /* Indexes of jobs. */
	size_t next_job;     /* Atomic. */

	pthread_mutex_t lock; /* Guards the rest. */
	pthread_cond_t begun, ended;
	uint64_t batch;
	size_t working, called;
	bool closing;
};

/* Borrows the map. Call walk_pool_deinit() even if it fails. */
struct tracer_error *walk_pool_init(struct walk_pool *pool, struct code_map *code);
void walk_pool_deinit(struct walk_pool *pool);

/* Uses this many threads from now on, the caller's included, or as many as can be had. */
void walk_pool_resize(struct walk_pool *pool, size_t count);
/* Forgets the jobs and their results. */
void walk_pool_clear(struct walk_pool *pool);
/* Does all the jobs that have been pushed. */
void walk_pool_run(struct walk_pool *pool);
/* False if the capture has no result on that basis. */
bool walk_pool_result(const struct walk_pool *pool, const struct capture *capture,
		      const struct walk_basis *basis, struct walked *ret);

static inline struct walker *walk_pool_own_walker(const struct walk_pool *pool)
{
	return &pool->threads[0]->walker;
}
