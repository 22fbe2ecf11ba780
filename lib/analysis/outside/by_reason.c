/* The rows of `waits --by reason`. */
#include "analysis/outside/by_reason.h"

#include "analysis/latency/stack_weights.h"
#include "analysis/latency/wait_spans.h"
#include "analysis/outside/tally.h"
#include "query/walk.h"
#include "text/safe.h"

static const struct tally_spec spec = {
	REASONS_FROM(REASON_CPU, REASON_COUNT - 1),
	BY_REASON | BY_PROCESS | BY_SUBJECT | BY_PARTY | BY_LIMIT,
};

static const struct column columns[] = {
	{ "total_ns", "Time", CELL_DURATION },
	{ "count", "Times", CELL_COUNT },
	{ "max_ns", "Longest", CELL_DURATION },
	{ "pid", "PID", CELL_ID },
	{ "comm", "Process", CELL_TEXT },
	{ "container", "Container", CELL_TEXT },
	{ "reason", "Reason", CELL_TEXT },
	{ "on", "On", CELL_TEXT },
	{ "by", "By", CELL_TEXT },
	{ "by_pid", "Its PID", CELL_ID },
	{ "limit", "Limit", CELL_TEXT },
	{ "drops", "Drops", CELL_COUNT },
	{ "stack", "waits in", CELL_STACK },
	{ "by_stack", "released in", CELL_STACK },
	{ 0 },
};

struct reasons {
	struct wait_walk waits; /* First, for sleeper_end(). */
	struct tally tally;
};

static void reasons_deinit(struct reasons *reasons)
{
	tally_deinit(&reasons->tally);
}

static struct tracer_error *reasons_wait(void *arg, const struct wait_span *span)
{
	struct reasons *reasons = arg;
	return tally_wait(&reasons->tally, &spec, reasons->waits.reader, span);
}

static struct tracer_error *reasons_event(void *arg, void *state, const struct tracer_event *event)
{
	struct reasons *reasons = arg;
	if (KIND_BIT(event->kind) & TALLY_KINDS)
		return tally_event(&reasons->tally, &spec, reasons->waits.reader, event);
	return sleeper_event(&reasons->waits, state, event);
}

static struct cell cell_string(const struct tracer_reader *reader, uint32_t id)
{
	return cell_text(id ? reader_string(reader, id) : NULL);
}

static struct tracer_error *total_add_row(const struct tracer_reader *reader,
					  const struct total *total, struct rows *rows)
{
	const struct holdup *holdup = &total->holdup;
	const struct party *party = &holdup->party;
	uint32_t stack = 0;
	TRY(stack_weights_dominant(&total->cost.stacks, reader, &stack));
	scoped(buf_deinit) struct buf limit = { 0 };
	holdup_put_limit(&limit, reader, holdup);
	rows_add(rows, cell_number(total->cost.total_ns), cell_number(total->cost.count),
		 cell_number(total->cost.longest_ns), cell_number(holdup->pid),
		 cell_text(holdup->program), cell_string(reader, total->container),
		 cell_text(reason_name(holdup->reason)), cell_string(reader, holdup->subject),
		 cell_text(party_name(reader, party, holdup->reason)),
		 cell_number_if(party->pid, party->pid),
		 cell_text(limit.size ? text_string(&limit) : NULL),
		 cell_number_if(holdup->reason == REASON_ACCEPT_QUEUE, holdup->amount),
		 cell_number_if(stack, stack), cell_number_if(party->stack, party->stack));
	return NULL;
}

struct tracer_error *waits_by_reason(struct tracer_reader *reader, struct rows *rows)
{
	static const struct thread_ops ops = {
		.kinds = WAIT_KINDS | TALLY_KINDS,
		.keeps = KEEP_IDS | KEEP_STATES,
		.reads_on = true,
		.state_size = sizeof(struct sleeper),
		.event = reasons_event,
		.end = sleeper_end,
		.deinit = sleeper_deinit,
	};
	scoped(reasons_deinit) struct reasons reasons = { 0 };
	struct wait_receiver receiver = { &reasons, reasons_wait };
	wait_walk_init(&reasons.waits, reader, &receiver, NULL);
	TRY(threads_walk(reader, &ops, &reasons));

	rows_init(rows, columns);
	vec_for_each(&reasons.tally.totals, total) {
		TRY(total_add_row(reader, total, rows));
		if (total->holdup.reason == REASON_OOM_KILL)
			rows_note(rows, "%s (pid %u) was killed for lack of memory.",
				  total->holdup.program, total->holdup.pid);
	}
	rows_sort(rows, "total_ns");
	return rows_error(rows);
}
