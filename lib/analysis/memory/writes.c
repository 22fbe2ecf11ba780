#include "analysis/memory/writes.h"

struct writer_key {
	uint64_t addr;
	uint32_t name, stack, pid, tid;
};

struct writer_tally {
	uint64_t writes, last_value, last_time;
};

struct tracer_error *writes_by_stack(struct tracer_reader *reader, struct rows *rows)
{
	static const struct column columns[] = {
		{ "writes", "Writes", CELL_COUNT },
		{ "tid", "TID", CELL_ID },
		{ "last_time_ns", "Last at", CELL_TIME },
		{ "last_value", "Last value", CELL_ADDRESS },
		{ "addr", "Address", CELL_ADDRESS },
		{ "data", "Data", CELL_TEXT },
		{ "stack", "Written at", CELL_STACK },
		{ 0 },
	};
	scoped(intern_deinit) struct intern keys = { 0 };
	scoped_vec VEC(struct writer_tally) tallies = { 0 };
	reader_want(reader, KIND_BIT(EVENT_watch));
	reader_keep_only(reader, KEEP_IDS);
	for (;;) {
		const struct tracer_event *event;
		TRY(tracer_reader_next(reader, &event));
		if (!event)
			break;
		const struct event_watch *hit = &event->watch;
		struct writer_key key = { hit->addr, (uint32_t)hit->name, (uint32_t)hit->stack,
					  event->pid, event->tid };
		uint32_t id = intern_add(&keys, &key, sizeof(key));
		if (!id || !vec_ensure(&tallies, id))
			return tracer_error_nomem();
		struct writer_tally *tally = &tallies.items[id - 1];
		*tally = (struct writer_tally){ tally->writes + 1, hit->value, event->time };
	}

	rows_init(rows, columns);
	for (uint32_t i = 0; i < tallies.count; i++) {
		const struct writer_key *key = (const void *)intern_get(&keys, i + 1).data;
		const struct writer_tally *tally = &tallies.items[i];
		rows_add(rows, cell_number(tally->writes), cell_number(key->tid),
			 cell_number(tally->last_time), cell_number(tally->last_value),
			 cell_number(key->addr), cell_text(reader_string(reader, key->name)),
			 cell_number(key->stack));
	}
	rows_sort(rows, "writes");
	return rows_error(rows);
}
