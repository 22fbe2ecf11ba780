/* Each process's private memory over time, to hold the recorded heap against. */
#include "collector/collector.h"
#include "sys/procfs.h"

#define LEAST_INTERVAL (20 * MSEC)
/* With many processes, or a long recording, it is read less often. */
#define COST_RATIO 100
#define AGE_RATIO 50
#define LONGEST_INTERVAL SEC

static void resident_send(struct collector *collector, uint32_t pid, uint32_t tid)
{
	uint64_t resident = procfs_status_id(tid, "RssAnon", 0);
	struct tracer_event event = {
		.time = now_ns(),
		.kind = EVENT_resident,
		.cpu = TRACER_NO_CPU,
		.pid = pid,
		.resident = { (resident + procfs_status_id(tid, "VmSwap", 0)) * KIB },
	};
	/* A thread that has just ended has none. */
	if (resident)
		collector_emit(collector, &event, false);
}

static struct tracer_error *resident_drain(struct collector *collector, void *state)
{
	uint64_t *next = state, now = now_ns();
	if (now < *next)
		return NULL;
	uint64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	collector_each_process(collector, resident_send);
	uint64_t by_age =
		MIN((now - collector_start_time(collector)) / AGE_RATIO, LONGEST_INTERVAL);
	uint64_t by_cost = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before) * COST_RATIO;
	*next = now + MAX(MAX(by_age, by_cost), LEAST_INTERVAL);
	return NULL;
}

static struct tracer_error *resident_prepare(struct collector *collector, void *state, bool *active)
{
	*active = recording_wants(collector_recording(collector), "heap");
	return NULL;
}

static void resident_stop(struct collector *collector, void *state)
{
	*(uint64_t *)state = UINT64_MAX;
}

static const struct source_ops resident_source = {
	.name = "resident",
	.state_size = sizeof(uint64_t),
	.prepare = resident_prepare,
	.drain = resident_drain,
	.stop = resident_stop,
};
REGISTER(sources, resident_source);
