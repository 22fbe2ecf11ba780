/* Waits for a file's lock, and pauses between attempts at one, with the holder that cost the most.
 */
#include "analysis/outside/tally.h"

static const struct tally_spec spec = { FILE_LOCK_REASONS, BY_SUBJECT | BY_REASON, BY_PARTY };

static struct tracer_error *lock_event(struct diagnosis *diagnosis, void *state, void *thread,
				       const struct tracer_event *event)
{
	return tally_event(state, &spec, diagnosis->reader, event);
}

static bool lock_claims(struct diagnosis *diagnosis, void *state, const struct wait_span *span)
{
	return REASON_BIT(span->reason) & FILE_LOCK_REASONS;
}

static struct tracer_error *lock_wait(struct diagnosis *diagnosis, void *state, void *thread,
				      const struct wait_span *span)
{
	return tally_wait(state, &spec, diagnosis->reader, span);
}

static const char *holder_phrase(struct diagnosis *diagnosis, const struct total *whole,
				 const struct total *holder)
{
	const struct party *party = &holder->holdup.party;
	if (party->type == PARTY_UNKNOWN)
		return "";
	if (party->type == PARTY_NOBODY)
		return "; the process that took it has ended, and one that shares its descriptor "
		       "holds it";
	return diagnosis_printf(
		diagnosis, "; it was held %sby %s%s%s", whole->part_count > 1 ? "longest " : "",
		total_party(diagnosis, holder), party->stack ? ", which released it in " : "",
		party->stack ? diagnosis_code(diagnosis, party->stack) : "");
}

static struct tracer_error *lock_finish(struct diagnosis *diagnosis, void *state)
{
	const struct tally *tally = state;
	tally_for_each_whole(tally, whole) {
		const struct holdup *holdup = &whole->holdup;
		struct finding finding = finding_of_total("lock", whole);
		TRY(finding_add(diagnosis, &finding, "%s waited %s for the %s on %s%s%s",
				total_who(diagnosis, whole), cost_time(diagnosis, &whole->cost),
				reason_name(holdup->reason),
				holdup->subject ? reader_string(diagnosis->reader, holdup->subject)
						: "a file",
				total_where(diagnosis, whole),
				holder_phrase(diagnosis, whole, tally_largest_part(tally, whole))));
	}
	return NULL;
}

static const struct rule file_lock_rule = {
	.needs = KIND_BIT(EVENT_file_lock),
	.state_size = sizeof(struct tally),
	.kinds = KIND_BIT(EVENT_container),
	.unfiltered = true,
	.event = lock_event,
	.wait = lock_wait,
	.claims = lock_claims,
	.finish = lock_finish,
	.deinit = tally_deinit,
};
REGISTER(rules, file_lock_rule);
