/* The time that a program lost for lack of memory, and the OOM kill. */
#include "analysis/outside/tally.h"
#include "text/safe.h"
#include "text/units.h"

#define WORTH_NAMING_PERCENT 5

static const struct tally_spec stall_spec = { MEMORY_REASONS, BY_PROGRAM, BY_REASON };
static const struct tally_spec kill_spec = { REASON_BIT(REASON_OOM_KILL), BY_PROCESS };

static const char *const activities[REASON_COUNT] = {
	[REASON_RECLAIM] = "in reclaim",
	[REASON_SWAP] = "waiting for swap",
	[REASON_REFAULT] = "reading evicted pages again",
	[REASON_MEMORY_STALL] = "held back by the kernel",
};

struct pressure {
	struct tally stalls, kills;
};

static void pressure_deinit(void *state)
{
	tally_deinit(&((struct pressure *)state)->stalls);
	tally_deinit(&((struct pressure *)state)->kills);
}

static struct tracer_error *pressure_event(struct diagnosis *diagnosis, void *state, void *thread,
					   const struct tracer_event *event)
{
	struct pressure *pressure = state;
	TRY(tally_event(&pressure->stalls, &stall_spec, diagnosis->reader, event));
	return tally_event(&pressure->kills, &kill_spec, diagnosis->reader, event);
}

static struct tracer_error *pressure_wait(struct diagnosis *diagnosis, void *state, void *thread,
					  const struct wait_span *span)
{
	return tally_wait(&((struct pressure *)state)->stalls, &stall_spec, diagnosis->reader,
			  span);
}

static const char *limit_phrase(struct diagnosis *diagnosis, const struct total *total)
{
	if (!total->holdup.limit)
		return "; the machine ran short";
	return diagnosis_printf(diagnosis, "; cgroup %s is limited to %s",
				reader_string(diagnosis->reader, total->holdup.subject),
				total_limit(diagnosis, total));
}

static struct tracer_error *stalls_report(struct diagnosis *diagnosis, const struct tally *tally,
					  const struct total *whole)
{
	struct finding finding = finding_of_total("memory_pressure", whole);
	if (!diagnosis_matters(diagnosis, &finding))
		return NULL;
	scoped(buf_deinit) struct buf parts = { 0 };
	const char *limit = "";
	vec_for_each(&tally->totals, part) {
		if (!part->whole || &tally->totals.items[part->whole - 1] != whole)
			continue;
		if (part->holdup.reason == REASON_RECLAIM)
			limit = limit_phrase(diagnosis, part);
		if (percent_of(part->cost.total_ns, whole->cost.total_ns) >= WORTH_NAMING_PERCENT)
			buf_printf(&parts, "%s%s %s", parts.size ? ", " : "",
				   human_duration(part->cost.total_ns).text,
				   activities[part->holdup.reason]);
	}
	/* Reclaim is CPU time too, and it evicts what must then be read. */
	finding.precedes = "cpu disk";
	return finding_add(diagnosis, &finding, "%s lost %s for lack of memory (%s)%s",
			   total_who(diagnosis, whole), human_duration(whole->cost.total_ns).text,
			   text_string(&parts), limit);
}

static struct tracer_error *pressure_finish(struct diagnosis *diagnosis, void *state)
{
	const struct pressure *pressure = state;
	tally_for_each_whole(&pressure->stalls, whole)
		TRY(stalls_report(diagnosis, &pressure->stalls, whole));
	tally_for_each_whole(&pressure->kills, kill) {
		struct finding finding = finding_of_total("memory_pressure", kill);
		finding.fatal = true;
		TRY(finding_add(diagnosis, &finding,
				"the OOM killer ended %s, whose RSS had reached %s%s",
				total_who(diagnosis, kill), human_size(kill->holdup.amount).text,
				limit_phrase(diagnosis, kill)));
	}
	return NULL;
}

static const struct rule pressure_rule = {
	.needs = KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_reclaim) | KIND_BIT(EVENT_oom_kill),
	.state_size = sizeof(struct pressure),
	.kinds = KIND_BIT(EVENT_reclaim) | KIND_BIT(EVENT_oom_kill) | KIND_BIT(EVENT_container),
	.unfiltered = true,
	.event = pressure_event,
	.wait = pressure_wait,
	.finish = pressure_finish,
	.deinit = pressure_deinit,
};
REGISTER(rules, pressure_rule);
