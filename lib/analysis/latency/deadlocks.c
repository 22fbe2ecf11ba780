#include "analysis/latency/deadlocks.h"

#include "text/safe.h"

#define NOTE_LIMIT 4
#define CYCLE_SHOWN_LIMIT 8

const char *futex_name(const struct tracer_reader *reader, uint32_t futex_symbol)
{
	if (!futex_symbol)
		return NULL;
	const struct frame *frame = reader_frame(reader, reader_stack(reader, futex_symbol).frame);
	return frame->names[0].function ? reader_function(reader, frame, 0) : NULL;
}

struct tracer_error *deadlocks_add(struct deadlocks *deadlocks, const struct wait_span *span)
{
	if (!span->owner_tid)
		return NULL;
	struct map_entry *entry = map_insert(&deadlocks->by_tid, span->task->tid);
	if (!entry || !vec_push(&deadlocks->waits, (struct lock_wait){ .span = *span }))
		return tracer_error_nomem();
	entry->value = deadlocks->waits.count - 1;
	return NULL;
}

/* The wait that the owner of this one's mutex is in, or NULL. */
static struct lock_wait *owner_wait(const struct deadlocks *deadlocks, const struct lock_wait *wait)
{
	const struct map_entry *entry = map_find(&deadlocks->by_tid, wait->span.owner_tid);
	return entry ? &deadlocks->waits.items[entry->value] : NULL;
}

static void wait_describe(const struct tracer_reader *reader, const struct wait_span *span,
			  struct buf *out)
{
	const char *name = futex_name(reader, span->futex_symbol);
	buf_printf(out, "%u (%s) waits for ", span->task->tid, task_name(span->task));
	if (name)
		text_put(out, name);
	else
		buf_printf(out, "the mutex at %#llx", (unsigned long long)span->futex);
	buf_printf(out, ", held by %u", span->owner_tid);
}

static void cycle_note(const struct deadlocks *deadlocks, const struct lock_wait *first,
		       const struct tracer_reader *reader, struct rows *rows)
{
	scoped(buf_deinit) struct buf text = { 0 };
	const struct lock_wait *wait = first;
	for (int shown = 0; shown < CYCLE_SHOWN_LIMIT && (!shown || wait != first); shown++) {
		text_put(&text, shown ? "; " : "");
		wait_describe(reader, &wait->span, &text);
		wait = owner_wait(deadlocks, wait);
	}
	rows_note(rows, "Deadlock: %s%s.", text_string(&text), wait == first ? "" : "; and so on");
}

void deadlocks_explain(struct deadlocks *deadlocks, const struct tracer_reader *reader,
		       struct rows *rows)
{
	size_t notes = 0;
	for (size_t visit = 1; visit <= deadlocks->waits.count && notes < NOTE_LIMIT; visit++) {
		struct lock_wait *wait = &deadlocks->waits.items[visit - 1];
		for (; wait && !wait->visit; wait = owner_wait(deadlocks, wait))
			wait->visit = visit;
		if (wait && wait->visit == visit) {
			cycle_note(deadlocks, wait, reader, rows);
			notes++;
		}
	}
	vec_for_each(&deadlocks->waits, wait) {
		if (owner_wait(deadlocks, wait) || notes++ >= NOTE_LIMIT)
			continue;
		scoped(buf_deinit) struct buf text = { 0 };
		wait_describe(reader, &wait->span, &text);
		rows_note(rows, "At the end, %s.", text_string(&text));
	}
}

void deadlocks_deinit(struct deadlocks *deadlocks)
{
	vec_deinit(&deadlocks->waits);
	map_deinit(&deadlocks->by_tid);
}
