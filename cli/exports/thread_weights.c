#include "exports/thread_weights.h"

#include "analysis/cpu/samples.h"
#include "analysis/latency/wait_groups.h"
#include "analysis/memory/memory_walk.h"
#include "query/walk.h"

struct receiver {
	const struct tracer_reader *reader;
	const char *event; /* The reader's own string, so its address identifies it. */
	thread_weight_fn *fn;
	void *arg;
};

static struct tracer_error *sample_pass(void *arg, const struct tracer_event *event)
{
	const struct receiver *receiver = arg;
	if (reader_string(receiver->reader, (uint32_t)event->sample.event) != receiver->event)
		return NULL;
	return receiver->fn(receiver->arg, &(struct thread_weight){ event->task, event->pid,
								    (uint32_t)event->sample.stack,
								    sample_weight(event) });
}

static struct tracer_error *waits_pass(void *arg, const struct wait_group *group)
{
	const struct receiver *receiver = arg;
	const struct task *task = group->span.task;
	return receiver->fn(receiver->arg,
			    &(struct thread_weight){ task, task ? task->pid : 0, group->span.stack,
						     group->total_ns });
}

static struct tracer_error *sites_pass(struct tracer_reader *reader, enum measure_id measure,
				       thread_weight_fn *fn, void *arg)
{
	scoped_memory_walk walk = { .heap_only = true, .heap.by_process = true };
	TRY(memory_walk_run(&walk, reader));
	vec_for_each(&walk.heap.sites, each) {
		const struct heap_site *site = *each;
		uint64_t bytes = rounded(measure == MEASURE_LIVE ? site->live_bytes : site->bytes);
		if (bytes)
			TRY(fn(arg,
			       &(struct thread_weight){ NULL, site->pid, site->stack, bytes }));
	}
	return NULL;
}

struct tracer_error *thread_weights_for_each(struct input *input, const struct weights *weights,
					     thread_weight_fn *fn, void *arg)
{
	struct receiver receiver = { input->reader, weights->event, fn, arg };
	TRY(input_restart(input));
	if (weights->measure == MEASURE_WAITS)
		return wait_groups_for_each(input->reader, NULL, waits_pass, &receiver);
	if (weights->measure == MEASURE_CPU) {
		reader_keep_only(input->reader, KEEP_IDS);
		return events_for_each(input->reader, KIND_BIT(EVENT_sample), sample_pass,
				       &receiver);
	}
	return sites_pass(input->reader, weights->measure, fn, arg);
}

const char *weights_unit(const struct weights *weights)
{
	if (weights->measure == MEASURE_HEAP || weights->measure == MEASURE_LIVE)
		return "bytes";
	bool is_time = !weights->event || !*weights->event || sample_event_is_clock(weights->event);
	return is_time ? "nanoseconds" : NULL;
}
