/* The time for which a cgroup's CPU quota kept runnable threads from running. */
#include "analysis/outside/tally.h"

static const struct tally_spec spec = { REASON_BIT(REASON_THROTTLE), BY_SUBJECT, BY_PROGRAM };

static struct tracer_error *throttled_event(struct diagnosis *diagnosis, void *state, void *thread,
					    const struct tracer_event *event)
{
	return tally_event(state, &spec, diagnosis->reader, event);
}

static struct tracer_error *throttled_finish(struct diagnosis *diagnosis, void *state)
{
	const struct tally *tally = state;
	tally_for_each_whole(tally, whole) {
		const struct holdup *holdup = &whole->holdup;
		struct finding finding = finding_of_total("throttled", whole);
		/* A thread may be stopped with a lock in hand. */
		finding.precedes = "cpu lock gil gc";
		TRY(finding_add(diagnosis, &finding,
				"%s%s lost %s to the limit of cgroup %s, which is %.3g CPUs (%s)",
				total_who(diagnosis, tally_largest_part(tally, whole)),
				whole->part_count > 1 ? " and others" : "",
				cost_time(diagnosis, &whole->cost),
				reader_string(diagnosis->reader, holdup->subject),
				(double)holdup->limit / (double)MAX(holdup->period_ns, 1),
				total_limit(diagnosis, whole)));
	}
	return NULL;
}

static const struct rule throttled_rule = {
	.needs = KIND_BIT(EVENT_throttle),
	.state_size = sizeof(struct tally),
	.kinds = KIND_BIT(EVENT_throttle) | KIND_BIT(EVENT_container),
	.unfiltered = true,
	.event = throttled_event,
	.finish = throttled_finish,
	.deinit = tally_deinit,
};
REGISTER(rules, throttled_rule);
