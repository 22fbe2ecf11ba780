/*
 * Pairs the hits of probes into calls. A call is known by where its return address lies, which is
 * the same at its entry, its tail calls and its return, however it gets there.
 */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "wire/events/call.h"

struct probe_hit {
	uint64_t time;
	uint64_t sp; /* For Go, counted from the top of the goroutine's stack. */
	uint64_t return_address;
	uint64_t result;
	uint32_t function; /* That the probe lies in, or 0. */
	unsigned roles;	   /* enum site_role, without the jumps that are not taken. */
};

struct call_frame {
	uint64_t sp, return_address;
	uint64_t start, last_seen, children_ns;
	uint32_t function, depth;
	unsigned jump; /* SITE_LOOP or SITE_TAIL, from such a jump until the entry that it hits. */
	bool recursive;
};

struct call_outcome {
	uint32_t function, depth;
	enum call_ending how;
	uint64_t result, duration_ns, total_ns, self_ns;
};

struct call_listener {
	void (*begin)(struct call_listener *listener, const struct call_frame *frame);
	void (*end)(struct call_listener *listener, const struct call_outcome *outcome);
};

/* The calls of one thread or goroutine. A zeroed one is empty. */
struct nesting {
	VEC(struct call_frame) open; /* sp never rises along it. */
	struct map active;	     /* How many of those each function has. */
	/* Calls that seemed to be left. One that was only in another fiber returns later. */
	VEC(struct call_frame) left;
	struct map left_by_sp;
};

struct tracer_error *nesting_hit(struct nesting *nesting, const struct probe_hit *hit,
				 struct call_listener *listener);
/* Ends whatever is still open as CALL_UNFINISHED. */
void nesting_finish(struct nesting *nesting, uint64_t time, struct call_listener *listener);
void nesting_deinit(struct nesting *nesting);
