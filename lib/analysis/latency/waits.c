/* The rows of the waits view. */
#include "analysis/latency/parked.h"
#include "analysis/latency/wait_groups.h"
#include "analysis/latency/wait_purpose.h"
#include "analysis/task_name.h"
#include "base/map_owned.h"
#include "syscall/table.h"
#include "text/units.h"

struct waits {
	struct tracer_reader *reader;
	struct rows *rows;
	uint64_t window_ns, blocked_ns, stackless_ns;
	bool any_unfinished;
	struct purposes purposes;
};

static const char *const interrupt_names[] = {
	[INTERRUPT_OTHER] = "[interrupt]", [INTERRUPT_TIMER] = "[timer]",
	[INTERRUPT_NETWORK] = "[network]", [INTERRUPT_DISK] = "[disk]",
	[INTERRUPT_DEVICE] = "[device]",
};

static const struct column columns[] = {
	{ "total_ns", "Blocked", CELL_DURATION },
	{ "count", "Waits", CELL_COUNT },
	{ "max_ns", "Longest", CELL_DURATION },
	{ "pid", NULL, CELL_ID },
	{ "tid", "TID", CELL_ID },
	TASK_NAME_COLUMNS("Thread"),
	{ "syscall", "Syscall", CELL_TEXT },
	{ NULL, "On", CELL_TEXT },
	{ "futex", NULL, CELL_TEXT },
	{ "futex_address", NULL, CELL_ADDRESS },
	{ "file", NULL, CELL_TEXT },
	{ "owner_tid", NULL, CELL_ID },
	{ "holder_tid", "Holder", CELL_ID },
	{ "reason", "Reason", CELL_TEXT },
	{ "holder", "Held by", CELL_TEXT },
	{ "holder_pid", NULL, CELL_ID },
	{ "waker", NULL, CELL_TEXT },
	{ NULL, "Woken by", CELL_TEXT },
	{ "waker_tid", "Waker", CELL_ID },
	{ "cause_tid", "Cause", CELL_ID },
	{ "unfinished", NULL, CELL_FLAG },
	{ "in_request", NULL, CELL_FLAG },
	{ "stack", "waits in", CELL_STACK },
	{ "waker_stack", "woken from", CELL_STACK },
	{ "cause_stack", NULL, CELL_STACK },
	{ NULL, "caused by", CELL_STACK },
	{ NULL, "interest", CELL_DEPTH }, /* Only to sort by: no table shows a depth. */
	{ 0 },
};

static const char *group_waker(const struct wait_group *group)
{
	const struct wait_span *span = &group->span;
	switch (span->ender) {
	case ENDER_NOBODY:
		return "[still asleep]";
	case ENDER_TASK:
		return span->waker_comm[0] ? span->waker_comm : "[thread]";
	case ENDER_OTHER:
		return "[other]";
	case ENDER_INTERRUPT:
		return span->waker_comm[0] ? span->waker_comm : interrupt_names[span->interrupt];
	default:
		return "[unknown]";
	}
}

/* Only a thread that still lives has its title at hand. */
static const char *waker_title(const struct waits *waits, const struct wait_span *span)
{
	const struct task *waker = model_task(reader_model(waits->reader), span->waker.tid);
	return waker && !strcmp(waker->comm, span->waker_comm) ? task_title(waker) : NULL;
}

/* A hold-up this long is what a ring is kept for, however little of its time it took. */
#define RARE_STALL_NS (10 * MSEC)

/* For WAITS_IDLE_LAST: the higher, the likelier that the group explains slowness. */
static unsigned group_interest(struct waits *waits, const struct wait_group *group)
{
	const struct wait_span *span = &group->span;
	bool is_slight = group->total_ns < waits->window_ns / 100;
	if (is_slight && MIN(group->max_ns, group->total_ns) < RARE_STALL_NS)
		return 0;
	struct purpose purpose = purpose_of(&waits->purposes, waits->reader, span);
	if (span->owner_tid || span->holder.type || purpose.kind == PURPOSE_LOCK)
		return is_slight ? 3 : 5;
	if (purpose.serves && !stack_is_parked(waits->reader, span->stack))
		return is_slight ? 3 : 4;
	if (is_slight)
		return 0;
	bool unneeded =
		span->ender == ENDER_NOBODY || (span->ender == ENDER_INTERRUPT && span->futex);
	if ((unneeded && syscall_has(span->syscall - 1, TRAIT_IDLE | TRAIT_FUTEX)) ||
	    stack_is_parked(waits->reader, span->stack))
		return 1;
	return syscall_has(span->syscall - 1, TRAIT_IDLE) ? 2 : 3;
}

static struct tracer_error *group_add_row(void *arg, const struct wait_group *group)
{
	struct waits *waits = arg;
	const struct wait_span *span = &group->span;
	char buffer[SYSCALL_NAME_SIZE], address[24];
	const char *futex = futex_name(waits->reader, span->futex_symbol);
	const char *file = span->file ? reader_string(waits->reader, span->file) : NULL;
	snprintf(address, sizeof(address), "%#llx", (unsigned long long)span->futex);
	bool passed_on = span->cause.tid != span->waker.tid && span->cause.stack;
	rows_add(waits->rows, cell_number(group->total_ns), cell_number(MAX(group->count, 1)),
		 cell_number(MIN(group->max_ns, group->total_ns)), cell_number(span->task->pid),
		 cell_number(span->task->tid), task_name_cells(span->task),
		 cell_text(span->syscall ? syscall_name(span->syscall - 1, buffer) : NULL),
		 cell_text(futex	 ? futex
			   : span->futex ? address
					 : file),
		 cell_text(futex), cell_number_if(span->futex, span->futex), cell_text(file),
		 cell_number_if(span->owner_tid, span->owner_tid),
		 cell_number_if(span->holder_tid, span->holder_tid),
		 cell_text(reason_name(span->reason)),
		 cell_text(party_name(waits->reader, &span->holder, span->reason)),
		 cell_number_if(span->holder.pid, span->holder.pid), cell_text(group_waker(group)),
		 cell_text(waker_title(waits, span) ?: group_waker(group)),
		 cell_number_if(span->waker.tid, span->waker.tid),
		 cell_number_if(span->cause.tid, span->cause.tid),
		 cell_number(span->ender == ENDER_NOBODY), cell_number(span->in_request),
		 cell_number(span->stack), cell_number_if(span->waker.stack, span->waker.stack),
		 cell_number_if(span->cause.stack, span->cause.stack),
		 cell_number_if(passed_on, span->cause.stack),
		 cell_number(group_interest(waits, group)));
	waits->blocked_ns += group->total_ns;
	waits->stackless_ns += span->stack ? 0 : group->total_ns;
	waits->any_unfinished |= span->ender == ENDER_NOBODY;
	return NULL;
}

/* For when some were still asleep, which then need not mean that nobody woke them. */
static void unread_note(const struct tracer_reader *reader, struct rows *rows)
{
	if (reader_reached_ns(reader) < tracer_reader_end_ns(reader))
		rows_note(rows,
			  "Some waits lasted beyond %s, where reading stopped; a later --to finds "
			  "their stacks and wakers.",
			  human_duration(reader_reached_ns(reader) - tracer_reader_start_ns(reader))
				  .text);
}

struct tracer_error *waits_analyse(struct tracer_reader *reader, enum waits_order order,
				   struct rows *rows)
{
	static const char *const keys[] = { "interest", "total_ns", "tid", NULL };
	struct waits waits = { reader, rows, reader_to_ns(reader) - reader_from_ns(reader) };
	scoped(deadlocks_deinit) struct deadlocks deadlocks = { 0 };
	rows_init(rows, columns);
	rows_order(rows, order == WAITS_IDLE_LAST ? keys : keys + 1);
	struct tracer_error *err = wait_groups_for_each(reader, &deadlocks, group_add_row, &waits);
	purposes_deinit(&waits.purposes);
	TRY(err);
	rows_settle(rows);

	rows_fact(rows, "blocked_ns", "Blocked", CELL_DURATION, cell_number(waits.blocked_ns));
	deadlocks_explain(&deadlocks, reader, rows);
	if (order == WAITS_LONGEST_FIRST && waits.stackless_ns > waits.blocked_ns / 10)
		rows_note(rows,
			  "%s of waiting has no stack; `record --wait-threshold` says how long a "
			  "wait must be to be sure of one.",
			  human_duration(waits.stackless_ns).text);
	if (waits.any_unfinished)
		unread_note(reader, rows);
	return rows_error(rows);
}

struct place {
	uint64_t count, total_ns, max_ns;
	bool any_unfinished;
};

static struct tracer_error *place_add(void *places, const struct wait_group *group)
{
	struct place *place = map_get_zeroed(places, group->span.stack, sizeof(*place));
	if (!place)
		return tracer_error_nomem();
	place->count += MAX(group->count, 1);
	place->total_ns += group->total_ns;
	place->max_ns = MAX(place->max_ns, MIN(group->max_ns, group->total_ns));
	place->any_unfinished |= group->span.ender == ENDER_NOBODY;
	return NULL;
}

struct tracer_error *waits_by_stack(struct tracer_reader *reader, struct rows *rows)
{
	static const struct column place_columns[] = {
		{ "total_ns", "Blocked", CELL_DURATION },
		{ "count", "Waits", CELL_COUNT },
		{ "max_ns", "Longest", CELL_DURATION },
		{ "stack", "waits in", CELL_STACK },
		{ 0 },
	};
	scoped(map_free_all) struct map places = { 0 };
	TRY(wait_groups_for_each(reader, NULL, place_add, &places));
	rows_init(rows, place_columns);
	bool any_unfinished = false;
	map_for_each(&places, entry) {
		const struct place *place = entry->pointer;
		rows_add(rows, cell_number(place->total_ns), cell_number(place->count),
			 cell_number(place->max_ns), cell_number(entry->key));
		any_unfinished |= place->any_unfinished;
	}
	if (any_unfinished)
		unread_note(reader, rows);
	rows_sort(rows, "total_ns");
	return rows_error(rows);
}
