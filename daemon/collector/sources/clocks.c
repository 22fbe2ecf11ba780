/* The other clocks, once a second, so that a trace's times can be told in any of them. */
#include <x86intrin.h>

#include "collector/collector.h"
#include "tracer.skel.h"

static struct tracer_error *clocks_prepare(struct collector *collector, void *state, bool *active)
{
	*active = true;
	return NULL;
}

static struct tracer_error *clocks_drain(struct collector *collector, void *state)
{
	uint64_t *next = state, now = now_ns();
	if (now < *next || collector_bpf(collector)->bss->recording_stopped)
		return NULL;
	struct tracer_event event = {
		.time = now,
		.kind = EVENT_clock,
		.cpu = TRACER_NO_CPU,
		.clock = { .real_ns = clock_ns(CLOCK_REALTIME), .tsc = __rdtsc() },
	};
	if (collector_emit(collector, &event, false))
		*next = now + SEC;
	return NULL;
}

static const struct source_ops clocks_source = {
	.name = "clocks",
	.state_size = sizeof(uint64_t),
	.prepare = clocks_prepare,
	.drain = clocks_drain,
};
REGISTER(sources, clocks_source);
