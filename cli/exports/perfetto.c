/* A timeline for Perfetto: thread states, syscalls, calls, marks, samples and counters. */
#include "analysis/cpu/samples.h"
#include "analysis/latency/states.h"
#include "exports/export.h"
#include "exports/perfetto_calls.h"
#include "query/digest.h"
#include "query/walk.h"
#include "views/view.h"

#define COUNTER_INTERVAL MSEC
#define CALL_KINDS (KIND_BIT(EVENT_call) | KIND_BIT(EVENT_call_end))
#define INSTANT_KINDS                                                           \
	(KIND_BIT(EVENT_mark) | KIND_BIT(EVENT_signal) | KIND_BIT(EVENT_exec) | \
	 KIND_BIT(EVENT_lost) | KIND_BIT(EVENT_tracepoint))

/* A running total, written at most once an interval. */
struct counter {
	uint64_t track, value, changed_ns, written_ns;
};

struct timeline {
	struct perfetto perfetto;
	struct perfetto_calls calls;
	struct digester digester;
	uint64_t from_ns;
	uint32_t stack_event;	      /* The one event whose samples are written with stacks. */
	VEC(struct counter) counters; /* By the string that names it; faults are 0. */
};

static void timeline_deinit(struct timeline *timeline)
{
	perfetto_calls_deinit(&timeline->calls);
	perfetto_deinit(&timeline->perfetto);
	vec_deinit(&timeline->counters);
}

static void slice_put(struct perfetto *perfetto, uint64_t track, uint64_t start, uint64_t end,
		      struct bytes name, const char *key, int64_t value)
{
	perfetto_event(perfetto, track, PERFETTO__EVENT__TYPE__BEGIN, start, name, key, value);
	perfetto_event(perfetto, track, PERFETTO__EVENT__TYPE__END, end, bytes_of_string(""), NULL,
		       0);
}

static struct tracer_error *state_write(void *arg, const struct state_span *span)
{
	static const char *const names[] = {
		[TASK_RUNNING] = "running", [TASK_RUNNABLE] = "runnable", [TASK_BLOCKED] = "blocked"
	};
	struct perfetto *perfetto = arg;
	bool has_cpu = span->state == TASK_RUNNING && span->cpu != TRACER_NO_CPU;
	if (span->end_ns > span->start_ns)
		slice_put(perfetto, perfetto_thread_track(perfetto, span->task, "state"),
			  span->start_ns, span->end_ns, bytes_of_string(names[span->state]),
			  has_cpu ? "cpu" : NULL, span->cpu);
	return perfetto_flush(perfetto);
}

static void counter_write(struct perfetto *perfetto, struct counter *counter)
{
	if (counter->changed_ns > counter->written_ns)
		perfetto_count(perfetto, counter->track, counter->changed_ns,
			       (int64_t)counter->value);
	counter->written_ns = counter->changed_ns;
}

static struct tracer_error *counter_add(struct timeline *timeline, uint32_t name, uint64_t time,
					uint64_t amount)
{
	struct perfetto *perfetto = &timeline->perfetto;
	if (!vec_ensure(&timeline->counters, (size_t)name + 1))
		return tracer_error_nomem();
	struct counter *counter = &timeline->counters.items[name];
	if (!counter->track)
		counter->track = perfetto_counter_track(
			perfetto, name ? reader_string(perfetto->reader, name) : "page faults");
	if (time - counter->written_ns >= COUNTER_INTERVAL && time > counter->changed_ns)
		counter_write(perfetto, counter);
	counter->value += amount;
	counter->changed_ns = time;
	return NULL;
}

static void instant_put(struct perfetto *perfetto, const struct tracer_event *event,
			const struct digest *digest)
{
	scoped(buf_deinit) struct buf name = { 0 };
	buf_printf(&name, "%s%s", event_kinds[event->kind].name, digest->name.size ? ": " : "");
	buf_put(&name, digest->name.data, digest->name.size);
	/* Track 0 is the whole trace's. */
	uint64_t track = event->task ? perfetto_thread_track(perfetto, event->task, "events") : 0;
	if (event->kind == EVENT_tracepoint)
		perfetto_tracepoint(perfetto, track, buf_bytes(&name), event);
	else
		perfetto_event(perfetto, track, PERFETTO__EVENT__TYPE__INSTANT, event->time,
			       buf_bytes(&name), digest->value ? "value" : NULL, digest->value);
}

static struct tracer_error *event_write(void *arg, const struct tracer_event *event)
{
	struct timeline *timeline = arg;
	struct perfetto *perfetto = &timeline->perfetto;
	struct digest digest;
	digest_event(&timeline->digester, perfetto->reader, event, &digest);
	if (event->kind == EVENT_fault) {
		TRY(counter_add(timeline, 0, event->time, 1));
	} else if (event->kind == EVENT_sample) {
		TRY(counter_add(timeline, (uint32_t)event->sample.event, event->time,
				event->sample.period));
		if (event->sample.event == timeline->stack_event)
			TRY(perfetto_sample(perfetto, event));
	} else if ((KIND_BIT(event->kind) & INSTANT_KINDS) || !event->task) {
		instant_put(perfetto, event, &digest);
	} else if (KIND_BIT(event->kind) & CALL_KINDS) {
		TRY(perfetto_calls_add(&timeline->calls, event));
	} else {
		bool returned = !(event->syscall.flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN));
		uint64_t start = event->time -
				 MIN(MAX(digest.duration_ns, 1), event->time - timeline->from_ns);
		slice_put(perfetto, perfetto_thread_track(perfetto, event->task, NULL), start,
			  event->time, digest.name, returned ? "ret" : NULL, digest.value);
	}
	return perfetto_flush(perfetto);
}

/* Finds the event with stacks, and describes the threads by the names that they end with. */
static struct tracer_error *threads_write(struct timeline *timeline, struct input *input)
{
	scoped_samples samples = { 0 };
	TRY(input_restart(input));
	TRY(sample_set_read(input->reader, option_string(input->options, "event", NULL),
			    SAMPLES_BY_TASK, &samples));
	timeline->stack_event = samples.event;
	vec_for_each(&reader_model(input->reader)->all_tasks, task)
		if (reader_selects_task(input->reader, *task))
			perfetto_thread_track(&timeline->perfetto, *task, NULL);
	return perfetto_flush(&timeline->perfetto);
}

static struct tracer_error *heap_write(struct perfetto *perfetto, struct input *input)
{
	const struct view *view = view_find("heap", "time");
	scoped_rows rows = { 0 };
	if (view && view->by)
		TRY(view_run(view, input, &rows));
	for (size_t row = 0; row < rows.count; row++)
		perfetto_count(perfetto, perfetto_counter_track(perfetto, "live heap bytes"),
			       rows_get(&rows, row, "time_ns").number,
			       (int64_t)rows_get(&rows, row, "live_bytes").number);
	return perfetto_flush(perfetto);
}

static struct tracer_error *perfetto_write(struct input *input, FILE *out)
{
	scoped(timeline_deinit) struct timeline timeline = { { input->reader, out },
							     { &timeline.perfetto },
							     .from_ns = reader_from_ns(
								     input->reader) };
	digester_init(&timeline.digester);
	TRY(threads_write(&timeline, input));
	TRY(input_restart(input));
	TRY(states_for_each(input->reader, state_write, &timeline.perfetto));

	kind_set kinds = INSTANT_KINDS | KIND_BIT(EVENT_fault) | KIND_BIT(EVENT_sample) |
			 KIND_BIT(EVENT_syscall) | CALL_KINDS;
	TRY(input_restart(input));
	reader_keep_only(input->reader, KEEP_IDS);
	TRY(events_for_each(input->reader, kinds, event_write, &timeline));
	perfetto_calls_finish(&timeline.calls);
	vec_for_each(&timeline.counters, counter)
		counter_write(&timeline.perfetto, counter);
	return heap_write(&timeline.perfetto, input);
}

static const struct exporter perfetto_exporter = { "perfetto", "a timeline for Perfetto's viewer",
						   NULL, true, perfetto_write };
REGISTER(exporters, perfetto_exporter);
