/*
 * Bounds what a source's probes cost the targets, by taking them out whenever they have used up
 * their share of the time and putting them back when it has built up again. A thread of its own
 * does that, since each change waits for the kernel.
 */
#pragma once

#include "collector/probes/probes.h"

struct pacer;

struct pacer_spec {
	struct probes *probes;
	unsigned percent; /* Of one CPU. */
	/* In BPF's memory. The programs add up their traps' cost, also outside a window. */
	const __u64 *cost_ns;
	__u32 *window; /* The number of the one that is open, or 0. The first is open already. */
};

/* In start. */
struct tracer_error *pacer_create(struct collector *collector, const struct pacer_spec *spec,
				  struct pacer **ret);
/* In drain. Whether a window is open; a change starts a round. */
bool pacer_is_open(struct pacer *pacer);
/* Before probes_destroy(). Accepts NULL. */
void pacer_destroy(struct pacer *pacer);
