#include "analysis/latency/pauses.h"

struct tracer_error *pauses_list(struct tracer_reader *reader, struct rows *rows)
{
	static const struct column columns[] = {
		{ "duration_ns", "Paused", CELL_DURATION },
		{ "count", "Pauses", CELL_COUNT },
		{ "end_ns", "Until", CELL_TIME },
		{ "pid", "PID", CELL_ID },
		{ "runtime", NULL, CELL_TEXT },
		{ "collector", "Collector", CELL_TEXT },
		{ 0 },
	};
	static const char *const order[] = { "duration_ns", NULL };
	uint64_t count = 0, total_ns = 0;
	rows_init(rows, columns);
	rows_order(rows, order);
	reader_want(reader, KIND_BIT(EVENT_pause));
	reader_keep_only(reader, KEEP_IDS);
	for (;;) {
		const struct tracer_event *event;
		TRY(tracer_reader_next(reader, &event));
		if (!event)
			break;
		const struct event_pause *pause = &event->pause;
		count += pause->count;
		total_ns += pause->duration_ns;
		rows_add(rows, cell_number(pause->duration_ns), cell_number(pause->count),
			 cell_number(event->time), cell_number(event->pid),
			 cell_text(reader_string(reader, (uint32_t)pause->runtime)),
			 cell_text(reader_string(reader, (uint32_t)pause->collector)));
	}
	rows_settle(rows);
	rows_fact(rows, "pauses", "Pauses", CELL_COUNT, cell_number(count));
	rows_fact(rows, "paused_ns", "Paused", CELL_DURATION, cell_number(total_ns));
	if (!count)
		rows_note(rows, "Pauses are recorded for Java alone.");
	return rows_error(rows);
}
