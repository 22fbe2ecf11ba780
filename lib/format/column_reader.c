#include "base/util.h"
#include "format/columns.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

static struct cursor take_column(struct cursor *directory, struct cursor *columns)
{
	return cursor_of(cursor_take(columns, cursor_varint(directory)));
}

void column_reader_locate(struct column_reader *reader, struct cursor *cur,
			  const struct chunk_header *header)
{
	reader->known_kinds = reader->left = 0;
	reader->pid = reader->tid = reader->cpu = 0;
	reader->time = header->first_time;
	reader->last_time = header->last_time;
	reader->payload = cur->data;

	struct cursor directory = cursor_of(cursor_sized(cur));
	for (unsigned i = 0; i < SHARED_COLUMNS; i++)
		reader->shared[i] = take_column(&directory, cur);
	for (uint64_t previous = 0; cursor_left(&directory) && !directory.failed;) {
		uint64_t id = cursor_varint(&directory);
		uint64_t field_count = cursor_varint(&directory);
		directory.failed |= id <= previous;
		previous = id;

		struct kind_cursors unknown, *kind = &unknown;
		if (id < EVENT_KIND_LIMIT && event_kinds[id].name) {
			kind = &reader->kinds[id];
			if (!kind->history.layout.field_count)
				kind->history.layout = event_kind_layout((uint32_t)id);
			reader->known_kinds |= KIND_BIT(id);
			memset(kind->fields, 0, sizeof(kind->fields));
		}
		kind->changed = take_column(&directory, cur);
		for (uint64_t i = 0; i < field_count && !directory.failed; i++) {
			struct cursor column = take_column(&directory, cur);
			if (i < EVENT_FIELD_LIMIT)
				kind->fields[i] = column;
		}
	}
	reader->failed = cur->failed || directory.failed;
	reader->left = reader->failed ? 0 : header->value;
}

struct tracer_error *column_reader_open(struct column_reader *reader, struct cursor *cur,
					const struct chunk_header *header)
{
	column_reader_locate(reader, cur, header);
	for (uint32_t id = 0; id < EVENT_KIND_LIMIT; id++) {
		if (reader->known_kinds & KIND_BIT(id) &&
		    !kind_history_reset(&reader->kinds[id].history, id)) {
			reader->left = 0;
			return tracer_error_nomem();
		}
	}
	return NULL;
}

/*
 * cursor_varint() for the largest cost of reading a trace: away from the column's end it needs no
 * bounds, and it stores the position once.
 */
ALWAYS_INLINE uint64_t column_varint(struct cursor *column, bool *failed)
{
	if (unlikely(cursor_left(column) < VARINT_MAX_SIZE)) {
		uint64_t n = cursor_varint(column);
		*failed |= column->failed;
		return n;
	}
	const unsigned char *bytes = column->data + column->pos;
	uint64_t n = 0;
#pragma GCC unroll 10
	for (unsigned i = 0; i < VARINT_MAX_SIZE; i++) {
		n |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
		if (bytes[i] < 0x80) {
			column->pos += i + 1;
			return n;
		}
	}
	*failed = true;
	return 0;
}

/* Reads the shared columns up to the next event of one of the kinds. Gives its kind, or 0. */
ALWAYS_INLINE uint32_t head_find(struct column_reader *reader, kind_set kinds, uint32_t *flags)
{
	struct cursor *place = &reader->shared[COLUMN_PLACE];
	bool *failed = &reader->failed;
	kinds &= reader->known_kinds;
	while (reader->left && kinds) {
		reader->left--;
		uint64_t head = column_varint(&reader->shared[COLUMN_HEAD], failed);
		uint64_t delta = column_varint(&reader->shared[COLUMN_TIME], failed);
		if (head & HEAD_TASK) {
			reader->pid = (uint32_t)column_varint(place, failed);
			reader->tid = reader->pid + (uint32_t)column_varint(place, failed);
		}
		if (head & HEAD_CPU)
			reader->cpu = (uint32_t)column_varint(place, failed) - 1;
		*flags = head & HEAD_FLAGS ? (uint32_t)column_varint(place, failed) : 0;
		if (unlikely(*failed || delta > reader->last_time - reader->time)) {
			*failed = true;
			break;
		}
		reader->time += delta;
		uint64_t kind = head >> HEAD_KIND_SHIFT;
		if (kind < EVENT_KIND_LIMIT && kinds & KIND_BIT(kind))
			return (uint32_t)kind;
	}
	reader->left = 0;
	return 0;
}

/* Gives the number of values, one for each changed field, with the spans last. */
ALWAYS_INLINE size_t values_read(struct column_reader *reader, struct kind_cursors *kind,
				 uint32_t changed, uint64_t *values)
{
	uint32_t spans = changed & kind->history.layout.spans;
	size_t count = 0;
	for (uint32_t numbers = changed & ~spans; numbers;)
		values[count++] = column_varint(&kind->fields[mask_pop(&numbers)], &reader->failed);
	while (spans) {
		struct cursor *column = &kind->fields[mask_pop(&spans)];
		struct bytes bytes = cursor_sized(column);
		reader->failed |= column->failed;
		values[count++] =
			bytes.size ? field_span((size_t)(bytes.data - reader->payload), bytes.size)
				   : 0;
	}
	return count;
}

/* Gives the size of what it wrote, or 0 if there are no more events. */
ALWAYS_INLINE size_t change_read(struct column_reader *reader, kind_set kinds,
				 struct event_change *ret)
{
	uint32_t id = head_find(reader, kinds, &ret->flags);
	if (!id)
		return 0;
	struct kind_cursors *kind = &reader->kinds[id];
	/* Bits past the fields that this build knows belong to a later one's. */
	uint32_t changed = column_varint(&kind->changed, &reader->failed) &
			   ((1u << kind->history.layout.field_count) - 1);
	size_t count = values_read(reader, kind, changed, ret->values);
	if (unlikely(reader->failed)) {
		reader->left = 0;
		return 0;
	}
	ret->time = reader->time;
	ret->cpu = reader->cpu;
	ret->pid = reader->pid;
	ret->tid = reader->tid;
	ret->kind = id;
	ret->changed = changed;
	return offsetof(struct event_change, values) + count * sizeof(ret->values[0]);
}

ALWAYS_INLINE size_t change_apply(struct column_reader *reader, const struct event_change *change,
				  struct tracer_event *ret)
{
	struct kind_history *history = &reader->kinds[change->kind].history;
	const struct kind_layout layout = history->layout;
	const uint64_t *value = change->values;
	uint32_t numbers = change->changed & ~layout.spans;
	if (layout.keyed && numbers & 1) {
		history->key = *value++;
		numbers--;
	}
	/* Copying first spares the copy's wide loads a wait for the narrow stores below. */
	uint64_t *last = kind_history_values(history);
	memcpy(ret->fields, last, layout.field_count * sizeof(*last));
	while (numbers) {
		unsigned i = mask_pop(&numbers);
		uint64_t n = *value++, is_signed = layout.zigzags >> i & 1;
		uint64_t base = last[i] & -(uint64_t)(layout.deltas >> i & 1);
		/* zigzag_decode() if it is signed, again without a branch. */
		ret->fields[i] = last[i] = base + (n >> is_signed ^ -(n & is_signed));
	}
	if (layout.keyed)
		ret->fields[0] = history->key;
	for (uint32_t spans = change->changed & layout.spans; spans;)
		ret->fields[mask_pop(&spans)] = *value++;
	ret->time = change->time;
	ret->kind = change->kind;
	ret->flags = change->flags;
	ret->cpu = change->cpu;
	ret->pid = change->pid;
	ret->tid = change->tid;
	ret->heap = reader->payload;
	return (size_t)((const char *)value - (const char *)change);
}

bool column_reader_next(struct column_reader *reader, kind_set kinds, struct tracer_event *ret)
{
	struct event_change change;
	return change_read(reader, kinds, &change) && change_apply(reader, &change, ret);
}

size_t column_reader_read_changes(struct column_reader *reader, kind_set kinds, unsigned char *out,
				  size_t room)
{
	size_t size = 0;
	while (reader->left && size + sizeof(struct event_change) <= room)
		size += change_read(reader, kinds, (struct event_change *)(out + size));
	return size;
}

size_t column_reader_apply(struct column_reader *reader, const struct event_change *change,
			   struct tracer_event *ret)
{
	return change_apply(reader, change, ret);
}

void column_reader_deinit(struct column_reader *reader)
{
	for (unsigned id = 0; id < EVENT_KIND_LIMIT; id++)
		free(reader->kinds[id].history.values);
}
