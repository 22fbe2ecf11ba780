/* Samples with stacks: of the CPU, and of any named counter. */
#include "collector/sources/samples.h"

#include "collector/collector.h"
#include "sys/counters.h"
#include "tracer.skel.h"

#define FREQUENCY_LIMIT 100000 /* The kernel's timer for these goes no faster. */

/* Not cycles: they vary with the CPU's speed, miss time in which it halts, and raise an NMI. */
#define CPU_COUNTER "cpu-clock"

struct samples {
	struct sampled {
		const char *name;
		struct perf_event_attr attr;
		bool throttled;
	} events[COUNTER_LIMIT];
	size_t count;
};

static struct tracer_error *choose_rate(const struct recording *recording,
					struct perf_event_attr *attr)
{
	uint64_t frequency = recording_number(recording, "frequency");
	bool software = attr->type == PERF_TYPE_SOFTWARE;
	bool clock = software && attr->config == PERF_COUNT_SW_CPU_CLOCK;
	/* The kernel's own events are rare enough to take each, which makes their totals exact. */
	attr->sample_period = recording_number(recording, "period")
				      ?: clock ? SEC / frequency
					       : software;
	if (clock)
		attr->sample_period = MAX(attr->sample_period, SEC / FREQUENCY_LIMIT);
	attr->freq = !attr->sample_period;
	if (attr->freq)
		attr->sample_freq = frequency;
	return NULL;
}

struct tracer_error *samples_describe_cpu(const struct recording *recording,
					  struct perf_event_attr *attr, const char **name)
{
	*name = CPU_COUNTER;
	counter_find(*name, attr);
	return choose_rate(recording, attr);
}

static struct tracer_error *add_event(struct collector *collector, struct samples *samples,
				      const char *name)
{
	for (size_t i = 0; i < samples->count; i++)
		if (!strcmp(samples->events[i].name, name))
			return NULL;
	if (samples->count == COUNTER_LIMIT)
		return tracer_error_create(-E2BIG, "-e names more than %d counters", COUNTER_LIMIT);
	struct sampled *event = &samples->events[samples->count];
	event->name = name;
	counter_find(name, &event->attr);
	if (!counter_is_supported(
		    &(struct counter){ .type = event->attr.type, .config = event->attr.config }))
		return tracer_error_create(
			-ENOTSUP,
			"this machine has no counter for %s (most virtual machines "
			"have none): use -e cpu, or see `tracectl events`",
			name);
	collector_bpf(collector)->rodata->counter_raises_nmi[samples->count] =
		event->attr.type != PERF_TYPE_SOFTWARE;
	struct counter_name *slot =
		&collector_bpf(collector)->rodata->counter_names[samples->count++];
	snprintf(slot->text, sizeof(slot->text), "%s", name);
	return choose_rate(collector_recording(collector), &event->attr);
}

static struct tracer_error *samples_prepare(struct collector *collector, void *state, bool *active)
{
	struct samples *samples = state;
	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(collector_recording(collector)->options, "events"),
			   index, item) {
		const char *name = json_string_value(item);
		if (!strcmp(name, "cpu") || source_has("counter", name))
			TRY(add_event(collector, samples,
				      strcmp(name, "cpu") ? name : CPU_COUNTER));
	}
	*active = samples->count;
	return NULL;
}

static bool note_throttling(struct collector *collector, void *arg, uint32_t cpu,
			    const struct perf_event_header *header, struct bytes body)
{
	struct sampled *event = arg;
	if (header->type == PERF_RECORD_THROTTLE && !event->throttled) {
		event->throttled = true;
		collector_warn(collector,
			       "the kernel throttles %s, so its totals are too low: lower -F, or "
			       "raise -c or kernel.perf_event_max_sample_rate",
			       event->name);
	}
	return true;
}

static struct tracer_error *samples_start(struct collector *collector, void *state)
{
	struct samples *samples = state;
	for (size_t i = 0; i < samples->count; i++) {
		struct sampled *event = &samples->events[i];
		struct perf_group_spec spec = {
			.name = event->name,
			.attr = event->attr,
			.program_fd = bpf_program__fd(collector_bpf(collector)->progs.take_sample),
			.cookie = i,
			.program_takes_all = true,
			.ring_size = 16 * KIB,
			.on_record = note_throttling,
			.arg = event,
		};
		/* The timer's interrupt costs the same either way, but an idle CPU is no target. */
		spec.attr.exclude_idle = spec.attr.type == PERF_TYPE_SOFTWARE;
		TRY(collector_open_perf(collector, &spec));
	}
	return NULL;
}

static const struct source_ops samples_source = {
	.name = "samples",
	.state_size = sizeof(struct samples),
	.prepare = samples_prepare,
	.start = samples_start,
};
REGISTER(sources, samples_source);
