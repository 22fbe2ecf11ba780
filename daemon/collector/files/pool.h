/*
 * Threads that open files with a client's credentials. One is added whenever none is idle, so that
 * a file system which never answers holds up only its own files.
 */
#pragma once

#include <pthread.h>

#include "shared/recording.h"

struct job {
	struct job *next;
	void (*run)(struct job *job); /* Frees the job. */
};

/* It is never destroyed: a thread may be stuck, and the collector's exit ends them all. */
struct pool {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct job *first, **end;
	unsigned threads, idle, waiting;
	struct credentials client;
};

struct tracer_error *pool_init(struct pool *pool, const struct credentials *client);
void pool_add(struct pool *pool, struct job *job);

/* Starts a detached thread that takes no signals. Returns 0 or an errno. */
int thread_start(void *(*run)(void *arg), void *arg);
