/* A recording, as the heap's hooks in a program know it. */
#pragma once

#include <stdbool.h>

#include "wire/hook_trap.h"
#include "wire/user_ring.h"

struct hook_session {
	struct user_ring *ring;	      /* NULL without one. */
	struct user_ring_shape shape; /* A copy, which no other process can change. */
	bool every_block;	      /* The interval is 1. */
	bool trap_is_probed;	      /* Else `trap` stands in for one. */
	bool never_waits;	      /* For room in the ring. */
	trap_fn *trap;
	__u64 interval;
	__u64 salt; /* Of the stacks' keys. It changes when they come to mean something else. */
};
