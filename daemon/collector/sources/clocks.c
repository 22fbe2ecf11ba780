/* The other clocks, once a second, so that a trace's times can be told in any of them. */
#include "bare.h"
#include <fcntl.h>

#include "base/io.h"
#include "collector/collector.h"
#include "tracer.skel.h"

/* A time namespace moves this process's clock, but not the one that BPF and perf stamp with. */
static bool clock_is_shifted(void)
{
	scoped(buf_deinit) struct buf text = { 0 };
	struct tracer_error *err = read_file_at(AT_FDCWD, "/proc/self/timens_offsets", KIB, &text);
	tracer_error_destroy(err);
	char *next = err ? NULL : strstr((char *)text.data, "monotonic");
	return next && (strtoll(next + strlen("monotonic"), &next, 10) || strtoll(next, NULL, 10));
}

static struct tracer_error *clocks_prepare(struct collector *collector, void *state, bool *active)
{
	if (clock_is_shifted())
		return tracer_error_create(-ENOTSUP,
					   "tracerd is in a time namespace, whose clock is not the "
					   "kernel's: run it outside; the targets may stay inside");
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
		.clock = { .real_ns = clock_ns(CLOCK_REALTIME), .tsc = trace_clock() },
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
