/* The hits of --call's patches: reads them from their ring, and makes them like those of uprobes.
 */
#pragma once

#include "shared/probe_plan.h"
#include "sys/user_ring.h"
#include "wire/call_records.h"
#include "writer/writer.h"

#define CLOCK_PAIR_COUNT 256

/* waited_ns is how long the thread had just waited for room in the ring. */
typedef void patched_hit_fn(void *arg, const struct raw_call *hit, uint64_t waited_ns);

struct clock_pair {
	uint64_t ticks, ns;
	double ns_per_tick; /* Since the pair before. */
};

/* A zeroed one is that of a recording without patches. */
struct call_ring {
	struct writer *writer;
	patched_hit_fn *fn;
	void *arg;
	struct user_ring_reader reader;
	struct clock_pair pairs[CLOCK_PAIR_COUNT];
	uint64_t pair_count;
	struct map cookies; /* By a site's key. */
	struct map threads; /* From what a thread calls itself to hook_thread() of its true ids. */
	struct map names;   /* Back from the true tid. */
	uint64_t waited_ns, strays;
	bool paused;
};

/* In a module's init. */
struct tracer_error *call_ring_init(struct call_ring *ring, struct writer *writer,
				    patched_hit_fn *fn, void *arg);
/* Says what the patches that stand for a file's uprobes mean. */
struct tracer_error *call_ring_learn(struct call_ring *ring, int fd, const probe_plan *plan);
void call_ring_poll(struct call_ring *ring);
void call_ring_finish(struct call_ring *ring);
void call_ring_deinit(struct call_ring *ring);
