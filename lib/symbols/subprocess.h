/*
 * A process that answers requests, and is replaced when it crashes or overruns. A small spawner
 * process, forked at the start, forks each worker, so that the caller may give up that right.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

struct subprocess_spec {
	/* Runs in the worker, on its copy of arg. */
	void (*serve)(void *arg, struct bytes request, struct buf *reply);
	void *arg;
	bool (*confine)(void); /* May be NULL. */
	int keep_fd;	       /* Or -1. */
	uint64_t cpu_limit_ns, wait_ns;
	uint64_t idle_ns; /* Unused for this long, a worker exits, and so lets go of all that it
			     holds. */
};

struct subprocess {
	pid_t spawner;
	int spawner_fd, fd;
	uint64_t wait_ns;
};

struct tracer_error *subprocess_init(struct subprocess *worker, const struct subprocess_spec *spec);
void subprocess_deinit(struct subprocess *worker);

/* Replaces the contents of reply. False if no answer came; the next call gets a new worker. */
bool subprocess_call(struct subprocess *worker, struct bytes request, struct buf *reply);
