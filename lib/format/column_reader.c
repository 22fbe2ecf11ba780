#include "base/util.h"
#include "format/columns.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define FEW_FIELDS 10 /* Most kinds have no more. */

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
		/* Adding a byte less 1 takes back the continuation bit of the one before. */
		n += ((uint64_t)bytes[i] - !!i) << 7 * i;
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
	/* A shift of all 128 bits takes several times as long. */
	const uint64_t halves[] = { (uint64_t)kinds, (uint64_t)(kinds >> 64) };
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
		if (kind < EVENT_KIND_LIMIT && halves[kind / 64] >> kind % 64 & 1)
			return (uint32_t)kind;
	}
	reader->left = 0;
	return 0;
}

ALWAYS_INLINE uint64_t span_read(struct column_reader *reader, struct cursor *column)
{
	struct bytes bytes = cursor_sized(column);
	reader->failed |= column->failed;
	return bytes.size ? field_span((size_t)(bytes.data - reader->payload), bytes.size) : 0;
}

/* Reads all of the next change but its values. False if there are no more events. */
ALWAYS_INLINE bool change_begin(struct column_reader *reader, kind_set kinds,
				struct event_change *ret)
{
	if (!(ret->kind = head_find(reader, kinds, &ret->flags)))
		return false;
	struct kind_cursors *kind = &reader->kinds[ret->kind];
	/* Bits past the fields that this build knows belong to a later one's. */
	ret->changed = column_varint(&kind->changed, &reader->failed) &
		       ((1u << kind->history.layout.field_count) - 1);
	ret->time = reader->time;
	ret->cpu = reader->cpu;
	ret->pid = reader->pid;
	ret->tid = reader->tid;
	return true;
}

/* Whether the event was whole. If not, it was the chunk's last. */
ALWAYS_INLINE bool change_end(struct column_reader *reader)
{
	if (unlikely(reader->failed))
		reader->left = 0;
	return !reader->failed;
}

/* Gives the size of what it wrote, or 0 if there are no more events. The spans come last. */
ALWAYS_INLINE size_t change_read(struct column_reader *reader, kind_set kinds,
				 struct event_change *ret)
{
	if (!change_begin(reader, kinds, ret))
		return 0;
	struct kind_cursors *kind = &reader->kinds[ret->kind];
	uint32_t spans = ret->changed & kind->history.layout.spans;
	uint64_t *value = ret->values;
	for (uint32_t numbers = ret->changed & ~spans; numbers;)
		*value++ = column_varint(&kind->fields[mask_pop(&numbers)], &reader->failed);
	while (spans)
		*value++ = span_read(reader, &kind->fields[mask_pop(&spans)]);
	return change_end(reader) ? (size_t)((char *)value - (char *)ret) : 0;
}

/* Takes the values from the change and gives its size, or else straight from the columns. */
ALWAYS_INLINE size_t change_apply(struct column_reader *reader, const struct event_change *change,
				  bool has_values, struct tracer_event *ret)
{
	struct kind_cursors *kind = &reader->kinds[change->kind];
	struct kind_history *history = &kind->history;
	const struct kind_layout *layout = &history->layout;
	const uint64_t *value = change->values;
	ret->time = change->time;
	ret->kind = change->kind;
	ret->flags = change->flags;
	ret->cpu = change->cpu;
	ret->pid = change->pid;
	ret->tid = change->tid;
	ret->heap = reader->payload;
#define NUMBER(i) (has_values ? *value++ : column_varint(&kind->fields[i], &reader->failed))
	uint32_t spans = change->changed & layout->spans, numbers = change->changed & ~spans;
	if (layout->keyed && numbers & 1) {
		history->key = NUMBER(0);
		numbers--;
	}
	/* Copying first spares the copy's wide loads a wait for the narrow stores below. */
	uint64_t *last = kind_history_values(history);
	/* Copies of fixed sizes need no call. */
	memcpy(ret->fields, last, FEW_FIELDS * sizeof(*last));
	if (layout->field_count > FEW_FIELDS)
		memcpy(ret->fields + FEW_FIELDS, last + FEW_FIELDS,
		       sizeof(ret->fields) - FEW_FIELDS * sizeof(*last));
	if (layout->keyed)
		ret->fields[0] = history->key;
	for (uint32_t zigzags = layout->zigzags, deltas = layout->deltas; numbers;) {
		unsigned i = mask_pop(&numbers);
		uint64_t n = NUMBER(i), is_signed = zigzags >> i & 1;
		uint64_t base = last[i] & -(uint64_t)(deltas >> i & 1);
		/* zigzag_decode() if it is signed, again without a branch. */
		ret->fields[i] = last[i] = base + (n >> is_signed ^ -(n & is_signed));
	}
	while (spans) {
		unsigned i = mask_pop(&spans);
		ret->fields[i] = has_values ? *value++ : span_read(reader, &kind->fields[i]);
	}
	return (size_t)((const char *)value - (const char *)change);
}

bool column_reader_next(struct column_reader *reader, kind_set kinds, struct tracer_event *ret)
{
	struct event_change change;
	if (!change_begin(reader, kinds, &change))
		return false;
	change_apply(reader, &change, false, ret);
	return change_end(reader);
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
	return change_apply(reader, change, true, ret);
}

void column_reader_deinit(struct column_reader *reader)
{
	for (unsigned id = 0; id < EVENT_KIND_LIMIT; id++)
		free(reader->kinds[id].history.values);
}
