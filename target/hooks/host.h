/*
 * What the hooks need of the program that they run in. None of these functions takes a lock or
 * makes a system call.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/util.h"

#pragma GCC visibility push(hidden)

struct host {
	int (*clock_gettime)(clockid_t clock, struct timespec *now);
	int (*getcpu)(unsigned *cpu, unsigned *node, void *unused);
	uintptr_t main_stack_top;
	bool has_interpreter; /* Other than Python, whose frames only a capture shows. */
	/* A word that is zero in the child of a fork. */
	uint64_t *identity;
};

extern struct host host;

/* The .eh_frame_hdr of the object that holds this code, or NULL. */
const uint8_t *host_frame_index(uintptr_t pc);

static inline uint64_t host_clock_ns(clockid_t clock)
{
	struct timespec now;
	host.clock_gettime(clock, &now);
	return nanoseconds_of(now);
}

#pragma GCC visibility pop
