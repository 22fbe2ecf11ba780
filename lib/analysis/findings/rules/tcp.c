/* The time that connections lost to retransmission timeouts, and accept queues that overflowed. */
#include "analysis/outside/tally.h"
#include "text/units.h"

static const struct tally_spec spec = {
	REASONS_FROM(REASON_RETRANSMIT, REASON_ACCEPT_QUEUE),
	BY_REASON | BY_SUBJECT,
};

static struct tracer_error *tcp_event(struct diagnosis *diagnosis, void *state, void *thread,
				      const struct tracer_event *event)
{
	return tally_event(state, &spec, diagnosis->reader, event);
}

static struct tracer_error *overflow_report(struct diagnosis *diagnosis, const struct total *total)
{
	if (!total->holdup.amount)
		return NULL;
	struct finding finding = finding_of_total("accept_queue", total);
	finding.is_effect = true;
	return finding_add(
		diagnosis, &finding,
		"%s dropped %s attempts to connect, as its queue (%s) filled during %s in "
		"which %s did not accept",
		reader_string(diagnosis->reader, total->holdup.subject),
		human_count(total->holdup.amount).text, total_limit(diagnosis, total),
		human_duration(total->cost.total_ns).text, total_who(diagnosis, total));
}

static struct tracer_error *retransmits_report(struct diagnosis *diagnosis,
					       const struct total *total)
{
	struct finding finding = finding_of_total("slow_peer", total);
	/* The same time looks like a peer that is slow to answer. */
	finding.precedes = "slow_peer";
	return finding_add(
		diagnosis, &finding, "%s lost %s to TCP retransmits to %s%s",
		total_who(diagnosis, total), cost_time(diagnosis, &total->cost),
		reader_string(diagnosis->reader, total->holdup.subject),
		total->holdup.reason == REASON_SYN_RETRANSMIT
			? " while connecting: its accept queue is full, or packets are lost"
			: "");
}

static struct tracer_error *tcp_finish(struct diagnosis *diagnosis, void *state)
{
	tally_for_each_whole((const struct tally *)state, total)
		TRY(total->holdup.reason == REASON_ACCEPT_QUEUE
			    ? overflow_report(diagnosis, total)
			    : retransmits_report(diagnosis, total));
	return NULL;
}

static const struct rule tcp_rule = {
	.needs = KIND_BIT(EVENT_tcp_retry) | KIND_BIT(EVENT_accept_queue),
	.state_size = sizeof(struct tally),
	.kinds = KIND_BIT(EVENT_tcp_retry) | KIND_BIT(EVENT_accept_queue) |
		 KIND_BIT(EVENT_container),
	.unfiltered = true,
	.event = tcp_event,
	.finish = tcp_finish,
	.deinit = tally_deinit,
};
REGISTER(rules, tcp_rule);
