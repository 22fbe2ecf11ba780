#include "base/util.h"
#include "format/columns.h"

static struct cursor take_column(struct cursor *directory, struct cursor *columns)
{
	return cursor_of(cursor_take(columns, cursor_varint(directory)));
}

struct tracer_error *column_reader_open(struct column_reader *reader, struct cursor *cur,
					const struct chunk_header *header)
{
	reader->left = reader->known_kinds = 0;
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
			if (!kind_history_reset(&kind->history, (uint32_t)id))
				return tracer_error_nomem();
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
	return NULL;
}

static bool read_fields(const struct column_reader *reader, struct kind_cursors *kind,
			__u64 *fields)
{
	struct kind_history *history = &kind->history;
	const struct kind_layout *layout = &history->layout;
	/* Bits past the fields that this build knows belong to a later one's. */
	uint32_t changed = cursor_varint(&kind->changed) & ((1u << layout->field_count) - 1);
	bool failed = kind->changed.failed;
	if (layout->keyed && changed & 1) {
		history->key = cursor_varint(&kind->fields[0]);
		failed |= kind->fields[0].failed;
		changed--;
	}
	uint64_t *last = kind_history_values(history);
	for (uint32_t numbers = changed & ~layout->spans; numbers;) {
		unsigned i = mask_pop(&numbers);
		uint64_t value = cursor_varint(&kind->fields[i]);
		failed |= kind->fields[i].failed;
		if (layout->zigzags >> i & 1)
			value = zigzag_decode(value);
		last[i] = layout->deltas >> i & 1 ? last[i] + value : value;
	}
	memcpy(fields, last, layout->field_count * sizeof(*last));
	if (layout->keyed)
		fields[0] = history->key;
	for (uint32_t spans = changed & layout->spans; spans;) {
		unsigned i = mask_pop(&spans);
		struct bytes bytes = cursor_sized(&kind->fields[i]);
		failed |= kind->fields[i].failed;
		if (bytes.size)
			fields[i] = field_span((size_t)(bytes.data - reader->payload), bytes.size);
	}
	return !failed;
}

static uint32_t read_place(struct column_reader *reader, uint64_t head)
{
	struct cursor *place = &reader->shared[COLUMN_PLACE];
	if (head & HEAD_TASK) {
		reader->pid = (uint32_t)cursor_varint(place);
		reader->tid = reader->pid + (uint32_t)cursor_varint(place);
	}
	if (head & HEAD_CPU)
		reader->cpu = (uint32_t)cursor_varint(place) - 1;
	return head & HEAD_FLAGS ? (uint32_t)cursor_varint(place) : 0;
}

bool column_reader_next(struct column_reader *reader, uint64_t kinds, struct tracer_event *ret)
{
	struct cursor *shared = reader->shared;
	kinds &= reader->known_kinds;
	while (reader->left && kinds) {
		reader->left--;
		uint64_t head = cursor_varint(&shared[COLUMN_HEAD]);
		uint64_t delta = cursor_varint(&shared[COLUMN_TIME]);
		uint32_t flags = read_place(reader, head);
		reader->failed = shared[COLUMN_HEAD].failed | shared[COLUMN_TIME].failed |
				 shared[COLUMN_PLACE].failed |
				 (delta > reader->last_time - reader->time);
		if (unlikely(reader->failed))
			break;
		reader->time += delta;
		uint64_t kind = head >> HEAD_KIND_SHIFT;
		if (kind >= EVENT_KIND_LIMIT || !(kinds & KIND_BIT(kind)))
			continue;
		reader->failed = !read_fields(reader, &reader->kinds[kind], ret->fields);
		if (unlikely(reader->failed))
			break;
		ret->time = reader->time;
		ret->kind = (uint32_t)kind;
		ret->flags = flags;
		ret->cpu = reader->cpu;
		ret->pid = reader->pid;
		ret->tid = reader->tid;
		ret->heap = reader->payload;
		return true;
	}
	reader->left = 0;
	return false;
}

void column_reader_deinit(struct column_reader *reader)
{
	for (unsigned id = 0; id < EVENT_KIND_LIMIT; id++)
		free(reader->kinds[id].history.values);
}
