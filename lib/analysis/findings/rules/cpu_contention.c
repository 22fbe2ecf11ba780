/*
 * Long waits for a CPU that another program had. A program whose threads wait for each other is
 * only busy, unless its affinity keeps it from CPUs that the machine has.
 */
#include "analysis/outside/tally.h"
#include "text/units.h"

#define MOST_PERCENT 50
/* Each wait names one rival, so a few say who but not how much. */
#define WAITS_FOR_A_SHARE 20

static const struct tally_spec spec = { REASON_BIT(REASON_CPU), BY_PROGRAM, BY_PARTY };

static bool rival_is_itself(const struct tracer_reader *reader, const struct holdup *holdup)
{
	return holdup->party.pid == holdup->pid ||
	       (holdup->party.type == PARTY_TARGET &&
		!strcmp(reader_string(reader, holdup->party.comm), holdup->program));
}

static struct tracer_error *contention_event(struct diagnosis *diagnosis, void *state, void *thread,
					     const struct tracer_event *event)
{
	const struct tracer_reader *reader = diagnosis->reader;
	struct holdup holdup;
	if (event->kind == EVENT_container)
		return tally_event(state, &spec, reader, event);
	if (!holdup_of_event(reader, event, &holdup) || holdup.party.type == PARTY_NOBODY ||
	    holdup.party.type == PARTY_UNKNOWN ||
	    (rival_is_itself(reader, &holdup) && !holdup_is_confined(reader, &holdup)))
		return NULL;
	return tally_add(state, &spec, &holdup);
}

static const char *rivals_phrase(struct diagnosis *diagnosis, const struct total *whole,
				 const struct total *rival)
{
	const char *name = rival_is_itself(diagnosis->reader, &rival->holdup)
				   ? "its own threads"
				   : total_party(diagnosis, rival);
	double share = percent_of(rival->cost.total_ns, whole->cost.total_ns);
	if (whole->cost.count < WAITS_FOR_A_SHARE)
		return diagnosis_printf(diagnosis, "%s%s", name,
					whole->part_count > 1 ? " and others" : "");
	if (share >= MOST_PERCENT)
		return diagnosis_printf(diagnosis, "%s for %.0f%% of that", name, share);
	return diagnosis_printf(diagnosis, "%u programs, most of all %s (%.0f%%)",
				whole->part_count, name, share);
}

static struct tracer_error *contention_report(struct diagnosis *diagnosis,
					      const struct total *whole, const struct total *rival)
{
	bool confined = holdup_is_confined(diagnosis->reader, &rival->holdup);
	struct finding finding = finding_of_total("cpu_contention", whole);
	finding.precedes = "cpu gil";
	return finding_add(diagnosis, &finding, "%s waited %s for a CPU, behind %s%s%s",
			   total_who(diagnosis, whole), cost_time(diagnosis, &whole->cost),
			   rivals_phrase(diagnosis, whole, rival),
			   confined ? "; its affinity allows only " : "",
			   total_limit(diagnosis, rival));
}

static struct tracer_error *contention_finish(struct diagnosis *diagnosis, void *state)
{
	const struct tally *tally = state;
	tally_for_each_whole(tally, whole)
		TRY(contention_report(diagnosis, whole, tally_largest_part(tally, whole)));
	return NULL;
}

static const struct rule contention_rule = {
	.needs = KIND_BIT(EVENT_cpu_wait),
	.state_size = sizeof(struct tally),
	.kinds = KIND_BIT(EVENT_cpu_wait) | KIND_BIT(EVENT_container),
	.unfiltered = true,
	.event = contention_event,
	.finish = contention_finish,
	.deinit = tally_deinit,
};
REGISTER(rules, contention_rule);
