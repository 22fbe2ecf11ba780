/*
 * Long waits for a CPU that another program had. A program whose threads wait for each other is
 * only busy, unless its affinity keeps it from CPUs that the machine has.
 */
#include "analysis/outside/tally.h"
#include "text/units.h"

#define MOST_PERCENT 50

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

static struct tracer_error *contention_report(struct diagnosis *diagnosis,
					      const struct total *whole, const struct total *rival)
{
	const struct tracer_reader *reader = diagnosis->reader;
	double share = percent_of(rival->cost.total_ns, whole->cost.total_ns);
	const char *affinity = "";
	if (holdup_is_confined(reader, &rival->holdup))
		affinity = diagnosis_printf(diagnosis, "; its affinity allows only %s",
					    total_limit(diagnosis, rival));
	struct finding finding = finding_of_total("cpu_contention", whole);
	finding.precedes = "cpu";
	return finding_add(
		diagnosis, &finding, "%s waited %s for a CPU that %s had %.0f%% of the time%s%s",
		total_who(diagnosis, whole), cost_time(diagnosis, &whole->cost),
		rival_is_itself(reader, &rival->holdup) ? "its own threads"
							: total_party(diagnosis, rival),
		share,
		share < MOST_PERCENT ? diagnosis_printf(diagnosis, ", the most of %u programs",
							whole->part_count)
				     : "",
		affinity);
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
