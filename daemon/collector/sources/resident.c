/*
 * Each process's resident memory over time. The kernel's counters are read often. A survey of what
 * the memory is for is slow and may wait for the process, so a thread makes those, and seldom.
 */
#include "collector/collector.h"
#include "collector/probes/worker.h"
#include "collector/survey.h"

/* With more processes than this, none is surveyed. */
#define SURVEY_PROCESS_LIMIT 64
/* A survey can hold up a process's mmap() for some milliseconds a gibibyte. */
#define SURVEY_SIZE_LIMIT (2 * GIB)
#define SURVEY_SIZE_LIMIT_WITH_HEAP (16 * GIB)
#define SURVEY_PATIENCE (500 * MSEC)

/* In a long recording, or where it is costly, a reading is made less often. */
struct pace {
	uint64_t shortest, longest, age_ratio, cost_ratio;
};

static const struct pace counters_pace = { 20 * MSEC, SEC, 50, 200 };
static const struct pace survey_pace = { 100 * MSEC, 10 * SEC, 8, 200 };

struct survey {
	struct tracer_event event;
	uint32_t tid;
	struct buf areas;
};

struct residents {
	uint64_t next_counters, next_survey, size_limit;
	bool stopped;
	struct worker worker;
	/* The worker owns these from the moment that busy is set until it sets done. */
	VEC(struct survey) surveys;
	uint64_t survey_cost;
	bool busy, done;
};

static uint64_t pace_next(const struct pace *pace, const struct collector *collector, uint64_t cost)
{
	uint64_t now = now_ns(), age = now - collector_start_time(collector);
	uint64_t by_age = MIN(age / pace->age_ratio, pace->longest);
	return now + MAX(MAX(by_age, cost * pace->cost_ratio), pace->shortest);
}

static struct tracer_event event_for(uint32_t pid)
{
	return (struct tracer_event){ .kind = EVENT_resident, .cpu = TRACER_NO_CPU, .pid = pid };
}

static void counters_send(struct collector *collector, void *arg, uint32_t pid, uint32_t tid)
{
	struct tracer_event event = event_for(pid);
	event.time = MIN(now_ns(), collector_stop_time(collector));
	if (survey_counters(tid, &event.resident))
		collector_emit(collector, &event, false);
}

static uint64_t resident_total(const struct event_resident *resident)
{
	return resident->anonymous_bytes + resident->file_bytes + resident->shared_bytes;
}

static void surveys_make(void *arg, void *job, bool cancelled)
{
	struct residents *residents = job;
	uint64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	vec_for_each(&residents->surveys, survey) {
		struct event_resident *resident = &survey->event.resident;
		if (cancelled || !survey_counters(survey->tid, resident) ||
		    resident_total(resident) > residents->size_limit)
			continue;
		unsigned flags = survey_areas(survey->tid, &survey->areas);
		if (survey_counters(survey->tid, resident))
			resident->flags = flags;
	}
	residents->survey_cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
	__atomic_store_n(&residents->done, true, __ATOMIC_RELEASE);
}

static void surveys_clear(struct residents *residents)
{
	vec_for_each(&residents->surveys, survey)
		buf_deinit(&survey->areas);
	residents->surveys.count = 0;
	residents->busy = residents->done = false;
}

static void survey_add(struct collector *collector, void *arg, uint32_t pid, uint32_t tid)
{
	struct residents *residents = arg;
	if (residents->surveys.count <= SURVEY_PROCESS_LIMIT)
		(void)vec_push(&residents->surveys, (struct survey){ event_for(pid), tid });
}

static void surveys_start(struct collector *collector, struct residents *residents)
{
	collector_each_process(collector, survey_add, residents);
	size_t count = residents->surveys.count;
	residents->busy =
		count && count <= SURVEY_PROCESS_LIMIT && worker_add(&residents->worker, residents);
	if (residents->busy)
		return;
	surveys_clear(residents);
	residents->next_survey = pace_next(&survey_pace, collector, 0);
}

/* They are timed as they are sent, since the writer may be past the time when they were made. */
static void surveys_send(struct collector *collector, struct residents *residents)
{
	vec_for_each(&residents->surveys, survey) {
		struct tracer_event *event = &survey->event;
		event->time = MIN(now_ns(), collector_stop_time(collector));
		event->heap = survey->areas.data;
		event->resident.areas = field_span(0, survey->areas.size);
		if (event->resident.flags && collector_is_target(collector, event->pid, UINT64_MAX))
			collector_emit(collector, event, false);
	}
	residents->next_survey = pace_next(&survey_pace, collector, residents->survey_cost);
	surveys_clear(residents);
}

/* A process may have exec'd since its survey began, which would describe the old program. */
static void resident_observe(struct collector *collector, void *state,
			     const struct tracer_event *event)
{
	struct residents *residents = state;
	if (event->kind != EVENT_exec || !residents->busy)
		return;
	vec_for_each(&residents->surveys, survey)
		if (survey->event.pid == event->pid)
			survey->event.pid = 0;
}

static struct tracer_error *resident_drain(struct collector *collector, void *state)
{
	struct residents *residents = state;
	uint64_t now = now_ns();
	if (residents->stopped)
		return NULL;
	if (__atomic_load_n(&residents->done, __ATOMIC_ACQUIRE))
		surveys_send(collector, residents);
	if (!residents->busy && now >= residents->next_survey)
		surveys_start(collector, residents);
	if (now < residents->next_counters)
		return NULL;
	uint64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	collector_each_process(collector, counters_send, NULL);
	residents->next_counters = pace_next(&counters_pace, collector,
					     clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
	return NULL;
}

static bool surveys_await(struct residents *residents, uint64_t deadline)
{
	while (residents->busy && !__atomic_load_n(&residents->done, __ATOMIC_ACQUIRE)) {
		if (now_ns() > deadline)
			return false;
		usleep(200);
	}
	return true;
}

/* One survey now, unless a process keeps its memory map locked. */
static void surveys_take(struct collector *collector, struct residents *residents)
{
	uint64_t deadline = now_ns() + SURVEY_PATIENCE;
	if (!surveys_await(residents, deadline))
		return;
	surveys_clear(residents);
	surveys_start(collector, residents);
	if (surveys_await(residents, deadline))
		surveys_send(collector, residents);
}

/* Before the client hears of the start, so that the first survey precedes what it then does. */
static struct tracer_error *resident_attached(struct collector *collector, void *state)
{
	struct residents *residents = state;
	residents->stopped = false;
	if (!recording_flag(collector_recording(collector), "from_exec"))
		surveys_take(collector, residents);
	return NULL;
}

static struct tracer_error *resident_prepare(struct collector *collector, void *state, bool *active)
{
	struct residents *residents = state;
	const struct recording *recording = collector_recording(collector);
	bool with_heap = recording_wants(recording, "heap");
	residents->worker.run = surveys_make;
	residents->size_limit = with_heap ? SURVEY_SIZE_LIMIT_WITH_HEAP : SURVEY_SIZE_LIMIT;
	residents->stopped = true;
	*active = with_heap || recording_wants(recording, "faults");
	return NULL;
}

static void resident_stop(struct collector *collector, void *state)
{
	((struct residents *)state)->stopped = true;
	collector_each_process(collector, counters_send, NULL);
	surveys_take(collector, state);
}

static void resident_deinit(struct collector *collector, void *state)
{
	struct residents *residents = state;
	worker_deinit(&residents->worker);
	surveys_clear(residents);
	vec_deinit(&residents->surveys);
}

static const struct source_ops resident_source = {
	.name = "resident",
	.state_size = sizeof(struct residents),
	.prepare = resident_prepare,
	.observe = resident_observe,
	.attached = resident_attached,
	.drain = resident_drain,
	.stop = resident_stop,
	.deinit = resident_deinit,
};
REGISTER(sources, resident_source);
