/* A thread that takes jobs in order, for work that would hold up the draining of the rings. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/vec.h"

struct worker {
	/* Owns the job. With `cancelled` it should do no more than release it. */
	void (*run)(void *arg, void *job, bool cancelled);
	void *arg;
	/* Private. */
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	VEC(void *) jobs;
	size_t next;
	bool started, busy, stopping;
};

/* Set run and arg in a zeroed worker. The first job starts the thread. False leaves it undone. */
bool worker_add(struct worker *worker, void *job);
/* Until every job is done. */
void worker_wait(struct worker *worker);
/* Cancels the jobs that have not begun. */
void worker_deinit(struct worker *worker);
