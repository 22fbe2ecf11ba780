/*
 * A process that answers requests, and is replaced when it crashes or overruns. A small keeper
 * process, forked at the start, forks each worker, so that the caller may give up that right.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

struct worker_spec {
	/* Runs in the worker, on its copy of arg. */
	void (*serve)(void *arg, struct bytes request, struct buf *reply);
	void *arg;
	bool (*confine)(void); /* May be NULL. */
	int keep_fd;	       /* Or -1. */
	uint64_t cpu_limit_ns, wait_ns;
};

struct worker {
	pid_t keeper;
	int keeper_fd, fd;
	uint64_t wait_ns;
};

struct tracer_error *worker_init(struct worker *worker, const struct worker_spec *spec);
void worker_deinit(struct worker *worker);

/* Replaces the contents of reply. False if no answer came; the next call gets a new worker. */
bool worker_call(struct worker *worker, struct bytes request, struct buf *reply);
