/* -e memory: samples loads and stores with the PMU where it can, and else with a timer. */
#include "collector/precise.h"
#include "shared/pages.h"
#include "tracer.skel.h"

#define PRECISE_RING_SIZE (512 * KIB)

struct memory_source {
	struct precise_event events[PRECISE_EVENT_LIMIT];
	size_t count;
	bool precise, locating;
	int channel;
};

static struct tracer_error *memory_prepare(struct collector *collector, void *state, bool *active)
{
	struct memory_source *memory = state;
	const struct recording *recording = collector_recording(collector);
	*active = recording_wants(recording, "memory");
	if (!*active)
		return NULL;
	uint64_t period = recording_number(recording, "period");
	uint64_t frequency = recording_number(recording, "frequency");
	struct perf_event_attr timer = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period ?: frequency,
		.freq = !period,
		.exclude_kernel = true,
		.exclude_hv = true,
	};
	struct tracer_bpf *bpf = collector_bpf(collector);
	memory->count = precise_events_find(collector, &timer, memory->events);
	memory->precise = memory->count > 0;
	if (memory->precise) {
		bpf_program__set_autoload(bpf->progs.keep_targets, true);
		return NULL;
	}
	memory->events[memory->count++] = (struct precise_event){ timer };
	bpf_program__set_autoload(bpf->progs.take_memory_sample, true);
	bpf->rodata->memory_period = period ?: SEC / frequency;
	memory->locating = !recording->restricted;
	return memory->locating ? collector_channel(collector, PAGES_CHANNEL, &memory->channel)
				: NULL;
}

static struct tracer_error *memory_start(struct collector *collector, void *state)
{
	struct memory_source *memory = state;
	struct tracer_bpf *bpf = collector_bpf(collector);
	for (size_t i = 0; i < memory->count; i++) {
		const struct perf_group_spec spec = {
			.name = "memory",
			.attr = memory->events[i].attr,
			.listed = memory->events[i].listed,
			.program_fd =
				bpf_program__fd(memory->precise ? bpf->progs.keep_targets
								: bpf->progs.take_memory_sample),
			.ring_size = memory->precise ? PRECISE_RING_SIZE : 0,
			.on_record = precise_record_take,
		};
		TRY(collector_open_perf(collector, &spec));
	}
	if (memory->locating)
		pages_send(memory->channel, 0);
	return NULL;
}

static void memory_observe(struct collector *collector, void *state,
			   const struct tracer_event *event)
{
	const struct memory_source *memory = state;
	if (memory->locating && event->pid && event->pid == event->tid &&
	    (event->kind == EVENT_thread || event->kind == EVENT_fork || event->kind == EVENT_exec))
		pages_send(memory->channel, event->pid);
}

static const struct source_ops memory_source = {
	.name = "memory",
	.state_size = sizeof(struct memory_source),
	.prepare = memory_prepare,
	.start = memory_start,
	.observe = memory_observe,
};
REGISTER(sources, memory_source);
