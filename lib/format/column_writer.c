#include "base/util.h"
#include "format/columns.h"

bool kind_history_reset(struct kind_history *history, uint32_t kind)
{
	if (!history->values)
		history->layout = event_kind_layout(kind);
	size_t contexts = history->layout.keyed ? KEY_CONTEXTS : 1;
	/* A reader copies more fields than the kind has. */
	size_t size =
		(contexts * history->layout.field_count + EVENT_FIELD_LIMIT) * sizeof(uint64_t);
	if (!history->values && !(history->values = malloc(size)))
		return false;
	memset(history->values, 0, size);
	history->key = 0;
	return true;
}

void payload_end_part(struct payload *payload)
{
	if (!vec_push(&payload->ends, payload->data.size))
		payload->data.failed = true;
}

/* Without a branch for each field, which a mix of syscalls makes unpredictable. */
static inline uint32_t differing_fields(const __u64 *fields, const uint64_t *last, unsigned count)
{
	uint32_t mask = 0;
#pragma GCC unroll 4
	while (count--)
		mask = 2 * mask + (fields[count] != last[count]);
	return mask;
}

static void add_fields(struct column_writer *writer, struct kind_columns *kind,
		       const struct tracer_event *event)
{
	struct kind_history *history = &kind->history;
	const struct kind_layout *layout = &history->layout;
	uint32_t changed = 0;
	if (layout->keyed && event->fields[0] != history->key) {
		history->key = event->fields[0];
		buf_put_varint(&kind->fields[0], history->key);
		changed = 1;
	}
	/* A span's last value stays 0, so that it counts as changed whenever it is not empty. */
	uint64_t *last = kind_history_values(history);
	uint32_t differing = differing_fields(event->fields, last, layout->field_count);
	for (differing &= ~(uint32_t)layout->keyed; differing;) {
		unsigned i = mask_pop(&differing);
		uint64_t value = event->fields[i];
		uint32_t bit = 1u << i;
		if (unlikely(layout->spans & bit)) {
			if (!(uint32_t)value)
				continue;
			buf_put_sized(&kind->fields[i], event_bytes(event, value));
			writer->span_bytes += (uint32_t)value;
		} else {
			uint64_t stored = layout->deltas & bit ? value - last[i] : value;
			buf_put_varint(&kind->fields[i],
				       layout->zigzags & bit ? zigzag_encode(stored) : stored);
			last[i] = value;
		}
		changed |= bit;
	}
	buf_put_varint(&kind->changed, changed);
}

void column_writer_add(struct column_writer *writer, const struct tracer_event *event,
		       uint64_t time_delta, uint32_t flags)
{
	struct kind_columns *kind = &writer->kinds[event->kind];
	if (unlikely(!(writer->used_kinds & KIND_BIT(event->kind)))) {
		if (!kind_history_reset(&kind->history, event->kind)) {
			writer->failed = true;
			return;
		}
		writer->used_kinds |= KIND_BIT(event->kind);
	}
	struct buf *place = &writer->shared[COLUMN_PLACE];
	uint64_t head = (uint64_t)event->kind << HEAD_KIND_SHIFT;
	if (event->tid != writer->tid || event->pid != writer->pid) {
		head |= HEAD_TASK;
		writer->pid = event->pid;
		writer->tid = event->tid;
		buf_put_varint(place, event->pid);
		buf_put_varint(place, (uint32_t)(event->tid - event->pid));
	}
	if (event->cpu != writer->cpu) {
		head |= HEAD_CPU;
		writer->cpu = event->cpu;
		buf_put_varint(place, (uint32_t)(event->cpu + 1));
	}
	if (flags) {
		head |= HEAD_FLAGS;
		buf_put_varint(place, flags);
	}
	buf_put_varint(&writer->shared[COLUMN_HEAD], head);
	buf_put_varint(&writer->shared[COLUMN_TIME], time_delta);
	add_fields(writer, kind, event);
	writer->count++;
}

static void list_column(struct buf *column, struct payload *payload)
{
	buf_put_varint(&payload->data, column->size);
}

static void move_column(struct buf *column, struct payload *payload)
{
	payload->data.failed |= column->failed;
	if (!column->size)
		return;
	buf_put(&payload->data, column->data, column->size);
	payload_end_part(payload);
	column->size = 0;
}

/* The directory and the columns come in one order; only the directory says whose they are. */
static void visit_columns(struct column_writer *writer, struct payload *payload, bool directory)
{
	void (*visit)(struct buf *, struct payload *) = directory ? list_column : move_column;
	for (unsigned i = 0; i < SHARED_COLUMNS; i++)
		visit(&writer->shared[i], payload);
	for (unsigned id = 0; id < EVENT_KIND_LIMIT; id++) {
		struct kind_columns *kind = &writer->kinds[id];
		if (!(writer->used_kinds & KIND_BIT(id)))
			continue;
		if (directory) {
			buf_put_varint(&payload->data, id);
			buf_put_varint(&payload->data, kind->history.layout.field_count);
		}
		visit(&kind->changed, payload);
		for (unsigned i = 0; i < kind->history.layout.field_count; i++)
			visit(&kind->fields[i], payload);
	}
}

void column_writer_finish(struct column_writer *writer, struct payload *payload)
{
	struct payload directory = { 0 };
	visit_columns(writer, &directory, true);
	buf_put_sized(&payload->data, buf_bytes(&directory.data));
	payload_end_part(payload);
	visit_columns(writer, payload, false);
	payload->data.failed |= writer->failed || directory.data.failed;
	buf_deinit(&directory.data);
	writer->used_kinds = writer->count = writer->span_bytes = 0;
	writer->pid = writer->tid = writer->cpu = 0;
}

void column_writer_deinit(struct column_writer *writer)
{
	for (unsigned i = 0; i < SHARED_COLUMNS; i++)
		buf_deinit(&writer->shared[i]);
	for (unsigned id = 0; id < EVENT_KIND_LIMIT; id++) {
		struct kind_columns *kind = &writer->kinds[id];
		free(kind->history.values);
		buf_deinit(&kind->changed);
		for (unsigned i = 0; i < EVENT_FIELD_LIMIT; i++)
			buf_deinit(&kind->fields[i]);
	}
}
