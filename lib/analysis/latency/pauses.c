#include "analysis/latency/pauses.h"

#include "analysis/latency/sampled_pauses.h"
#include "query/walk.h"

struct listing {
	struct tracer_reader *reader;
	struct rows *rows;
	struct marked_stacks marked;
	uint64_t count, total_ns;
	bool has_sampled;
};

static void listing_deinit(struct listing *listing)
{
	marked_stacks_deinit(&listing->marked);
}

static struct tracer_error *sampled_add(void *arg, void *thread, const struct task *task)
{
	struct listing *listing = arg;
	struct sampled_pause *pause = thread;
	if (!pause->cpu_ns)
		return NULL;
	listing->count++;
	listing->total_ns += pause->cpu_ns;
	listing->has_sampled = true;
	rows_add(listing->rows, cell_number(pause->cpu_ns), cell_number(1),
		 cell_number(pause->end_ns), cell_number(task->pid),
		 cell_text(runtime_name(pause->runtime)), cell_null(), cell_number(pause->stack));
	*pause = (struct sampled_pause){ 0 };
	return NULL;
}

static struct tracer_error *event_take(void *arg, void *thread, const struct tracer_event *event)
{
	struct listing *listing = arg;
	struct tracer_reader *reader = listing->reader;
	if (!reader_selects_event(reader, event))
		return NULL;
	if (event->kind != EVENT_pause)
		return thread && KIND_BIT(event->kind) & SAMPLED_PAUSE_KINDS &&
				       sampled_pause_follow(thread, &listing->marked, reader, event)
			       ? sampled_add(listing, thread, event->task)
			       : NULL;
	const struct event_pause *pause = &event->pause;
	listing->count += pause->count;
	listing->total_ns += pause->duration_ns;
	rows_add(listing->rows, cell_number(pause->duration_ns), cell_number(pause->count),
		 cell_number(event->time), cell_number(event->pid),
		 cell_text(reader_string(reader, (uint32_t)pause->runtime)),
		 cell_text(reader_string(reader, (uint32_t)pause->collector)), cell_null());
	return NULL;
}

struct tracer_error *pauses_list(struct tracer_reader *reader, struct rows *rows)
{
	static const struct column columns[] = {
		{ "duration_ns", "Paused", CELL_DURATION },
		{ "count", "Pauses", CELL_COUNT },
		{ "end_ns", "Until", CELL_TIME },
		{ "pid", "PID", CELL_ID },
		{ "runtime", NULL, CELL_TEXT },
		{ "collector", "Collector", CELL_TEXT },
		{ "stack", "Set off by", CELL_STACK },
		{ 0 },
	};
	static const char *const order[] = { "duration_ns", NULL };
	static const struct thread_ops ops = {
		.kinds = SAMPLED_PAUSE_KINDS | KIND_BIT(EVENT_pause),
		.keeps = KEEP_IDS,
		.state_size = sizeof(struct sampled_pause),
		.event = event_take,
		.end = sampled_add,
	};
	scoped(listing_deinit) struct listing listing = { reader, rows };
	rows_init(rows, columns);
	rows_order(rows, order);
	TRY(threads_walk(reader, &ops, &listing));
	rows_settle(rows);
	rows_fact(rows, "pauses", "Pauses", CELL_COUNT, cell_number(listing.count));
	rows_fact(rows, "paused_ns", "Paused", CELL_DURATION, cell_number(listing.total_ns));
	if (!listing.count)
		rows_note(rows, "Pauses are recorded for Java, Node and Python.");
	if (listing.has_sampled)
		rows_note(rows,
			  "A pause with a stack is a run of samples, and its length is CPU time.");
	return rows_error(rows);
}
