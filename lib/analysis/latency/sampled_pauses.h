/*
 * The pauses of a garbage collector that runs on the program's own thread, as Python's does. Each
 * is a run of samples that have the collector's mark.
 */
#pragma once

#include "analysis/marked.h"

#define SAMPLED_PAUSE_KINDS (KIND_BIT(EVENT_sample) | KIND_BIT(EVENT_switch_out))

/* A zeroed one has not begun. */
struct sampled_pause {
	uint64_t start_ns, end_ns;
	uint64_t cpu_ns;
	uint32_t stack; /* The code that set it off. */
	enum runtime_id runtime;
};

/* Takes an event of the pause's thread. True if that ends the pause, which the caller then zeroes.
 */
bool sampled_pause_follow(struct sampled_pause *pause, struct marked_stacks *marked,
			  const struct tracer_reader *reader, const struct tracer_event *event);
