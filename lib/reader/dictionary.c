#include "reader/dictionary.h"

#include "format/late_names.h"

#include "format/chunk.h"

#define UNDEFINED_STACK UINT32_MAX

union frame_buffer {
	struct frame frame;
	unsigned char room[sizeof(struct frame) + INLINE_DEPTH_LIMIT * sizeof(struct frame_name)];
};

/* Reads the range of ids that a run of definitions covers; each takes at least a byte. */
static size_t read_range(struct cursor *cur, size_t defined, size_t *first)
{
	uint64_t start = cursor_varint(cur), count = cursor_varint(cur);
	cur->failed |= start < MAX(defined, 1) || start > SEGMENT_ID_LIMIT ||
		       count > SEGMENT_ID_LIMIT - start || count > cursor_left(cur);
	*first = cur->failed ? 0 : start;
	return cur->failed ? 0 : count;
}

static void skip_name(struct cursor *cur)
{
	cur->failed |= cursor_sized(cur).size > NAME_SIZE_LIMIT;
}

static void skip_object(struct cursor *cur)
{
	skip_name(cur);
	cur->failed |= cursor_sized(cur).size > BUILD_ID_MAX_SIZE;
}

static void skip_frame(struct cursor *cur)
{
	for (int i = 0; i < 5; i++)
		cursor_varint(cur);
	cur->failed |= cursor_sized(cur).size > FRAME_CODE_MAX_SIZE;
	uint64_t names = cursor_varint(cur);
	cur->failed |= names > INLINE_DEPTH_LIMIT;
	for (uint64_t i = 0; i < names * 3 && !cur->failed; i++)
		cursor_varint(cur);
}

static void read_definitions(struct dictionary *dictionary, struct definitions *table,
			     struct cursor *cur, void (*skip)(struct cursor *cur))
{
	size_t first, count = read_range(cur, table->ids.next_id, &first);
	if (!count)
		return;
	size_t row = id_rows_add(&table->ids, first, count);
	if (!row || !vec_ensure(&table->rows, row + count) ||
	    !buf_reserve(&table->data, cursor_left(cur))) {
		cur->failed = dictionary->out_of_memory = true;
		return;
	}
	for (; count; count--, row++) {
		size_t start = cur->pos;
		skip(cur);
		cur->failed |= table->data.size + (cur->pos - start) > SEGMENT_TABLE_SIZE_LIMIT;
		if (cur->failed)
			return;
		table->rows.items[row] = (struct definition){
			.start = (uint32_t)table->data.size,
			.size = (uint32_t)(cur->pos - start),
			.defined = true,
		};
		buf_put(&table->data, cur->data + start, cur->pos - start);
	}
}

void dictionary_read_frames(struct dictionary *dictionary, struct cursor *cur)
{
	read_definitions(dictionary, &dictionary->local_names, cur, skip_name);
	read_definitions(dictionary, &dictionary->local_objects, cur, skip_object);
	read_definitions(dictionary, &dictionary->local_frames, cur, skip_frame);
}

static uint32_t stack_row(const struct dictionary *dictionary, uint64_t id)
{
	return !id ? 0 : (uint32_t)id_rows_find(&dictionary->local_stack_ids, id) ?: UNDEFINED_STACK;
}

void dictionary_read_strings_and_stacks(struct dictionary *dictionary, struct cursor *cur)
{
	read_definitions(dictionary, &dictionary->local_strings, cur, skip_name);
	size_t first, count = read_range(cur, dictionary->local_stack_ids.next_id, &first);
	if (!count)
		return;
	size_t row = id_rows_add(&dictionary->local_stack_ids, first, count);
	if (!row || !vec_ensure(&dictionary->local_stacks, row + count)) {
		cur->failed = dictionary->out_of_memory = true;
		return;
	}
	struct local_stack *stacks = dictionary->local_stacks.items;
	for (size_t i = 0; i < count; i++) {
		uint64_t back = cursor_varint(cur);
		uint32_t callers = stack_row(dictionary, first + i - back);
		uint32_t depth = callers == UNDEFINED_STACK ? 0 : stacks[callers].depth;
		cur->failed |= !back || back > first + i || depth >= STORED_DEPTH_LIMIT;
		if (cur->failed)
			return;
		stacks[row + i] = (struct local_stack){ .callers = callers, .depth = depth + 1 };
	}
	for (size_t i = 0; i < count; i++) {
		uint64_t frame = cursor_varint(cur);
		stacks[row + i].frame = (uint32_t)MIN(frame, SEGMENT_ID_LIMIT);
	}
}

void dictionary_skip_strings_and_stacks(struct cursor *cur)
{
	size_t first;
	for (size_t strings = read_range(cur, 0, &first); strings; strings--)
		skip_name(cur);
	for (size_t numbers = 2 * read_range(cur, 0, &first); numbers; numbers--)
		cursor_varint(cur);
}

/* NULL for id 0, and for one whose definition was in a damaged chunk. */
static struct definition *look_up(struct dictionary *dictionary, struct definitions *table,
				  uint64_t id, struct cursor *ret)
{
	size_t index = id_rows_find(&table->ids, id);
	if (index >= table->rows.count || !table->rows.items[index].defined) {
		dictionary->saw_undefined |= id != 0;
		return NULL;
	}
	struct definition *row = &table->rows.items[index];
	*ret = cursor_of((struct bytes){ table->data.data + row->start, row->size });
	return row;
}

static uint32_t add_string(struct dictionary *dictionary, struct bytes text)
{
	if (!text.size)
		return 0;
	uint32_t id = intern_add(&dictionary->strings, text.data, text.size);
	dictionary->out_of_memory |= !id;
	return id;
}

static uint32_t translate_text(struct dictionary *dictionary, struct definitions *table,
			       uint64_t id)
{
	struct cursor cur;
	struct definition *row = look_up(dictionary, table, id, &cur);
	if (row && !row->translation)
		row->translation = add_string(dictionary, cursor_sized(&cur));
	return row ? row->translation : 0;
}

uint32_t dictionary_find_string(struct dictionary *dictionary, uint64_t local)
{
	return translate_text(dictionary, &dictionary->local_strings, local);
}

struct renaming {
	struct dictionary *dictionary;
	struct frame *frame;
};

static void frame_renamed(void *receiver, size_t index, const struct frame_description *about)
{
	struct renaming *renaming = receiver;
	struct frame *frame = renaming->frame;
	if (!about->name_count || !about->names[about->name_count - 1].function)
		return;
	frame->address = about->address;
	frame->function_address = about->function_address;
	frame->name_count = MIN(about->name_count, INLINE_DEPTH_LIMIT);
	for (uint32_t i = 0; i < frame->name_count; i++) {
		const struct source_name *name =
			&about->names[i + 1 < frame->name_count ? i : about->name_count - 1];
		frame->names[i] = (struct frame_name){
			add_string(renaming->dictionary, bytes_of_string(name->function)),
			add_string(renaming->dictionary, bytes_of_string(name->file)),
			name->line,
		};
	}
}

static void name_object(struct dictionary *dictionary, struct frame *frame, uint64_t local)
{
	struct cursor cur;
	if (!look_up(dictionary, &dictionary->local_objects, local, &cur))
		return;
	struct bytes path = cursor_sized(&cur), build_id = cursor_sized(&cur);
	char hex[2 * BUILD_ID_MAX_SIZE + 1] = "";
	for (size_t i = 0; i < build_id.size; i++)
		snprintf(hex + 2 * i, 3, "%02x", build_id.data[i]);
	frame->object = add_string(dictionary, path);
	frame->build_id = add_string(dictionary, bytes_of_string(hex));
	if (!dictionary->namer || frame->flags & FRAME_SOURCE)
		return;

	struct map_entry *entry =
		map_insert(&dictionary->objects, (uint64_t)frame->object << 32 | frame->build_id);
	if (!entry || (!entry->pointer && !(entry->pointer = object_create(path, build_id)))) {
		dictionary->out_of_memory = true;
		return;
	}
	/* A debug file alone cannot turn an offset into an address, so it gets the recorded one. */
	struct frame_key key = { frame->offset, frame->flags };
	if (frame->address)
		key = (struct frame_key){ frame->address, frame->flags | FRAME_ADDRESS };
	dictionary->namer->describe(dictionary->namer, entry->pointer, &key, 1, frame_renamed,
				    &(struct renaming){ dictionary, frame });
}

static uint64_t late_key(const struct frame *frame, uint64_t address)
{
	return hash_number(address) + ((uint64_t)frame->object << 32);
}

static void late_names_read(struct dictionary *dictionary, const struct frame *frame,
			    const char *path)
{
	scoped(buf_deinit) struct buf names = { 0 };
	dictionary->out_of_memory |= !map_insert(&dictionary->late_names, frame->object);
	tracer_error_destroy(
		dictionary->attachment(dictionary->reader, late_names_key(path), &names));
	for (struct cursor cur = cursor_of(buf_bytes(&names)); cursor_left(&cur) && !cur.failed;) {
		uint64_t key = late_key(frame, cursor_varint(&cur));
		struct map_entry *entry = map_insert(&dictionary->late_names, key);
		if (entry)
			entry->value = add_string(dictionary, cursor_sized(&cur));
	}
}

static void name_late(struct dictionary *dictionary, struct frame *frame)
{
	const char *path = (const char *)intern_get(&dictionary->strings, frame->object).data;
	if (frame->names[0].function || strncmp(path, "/tmp/perf-", strlen("/tmp/perf-")) != 0)
		return;
	if (!map_find(&dictionary->late_names, frame->object))
		late_names_read(dictionary, frame, path);
	const struct map_entry *entry =
		map_find(&dictionary->late_names,
			 late_key(frame, frame->offset - !!(frame->flags & FRAME_RETURN)));
	if (entry)
		frame->names[0].function = (uint32_t)entry->value;
}

static uint32_t add_frame(struct dictionary *dictionary, struct frame *frame)
{
	frame->name_count = MAX(frame->name_count, 1);
	uint32_t id = intern_add(&dictionary->frames, frame,
				 sizeof(*frame) + frame->name_count * sizeof(frame->names[0]));
	dictionary->out_of_memory |= !id;
	return id;
}

static uint32_t translate_frame(struct dictionary *dictionary, uint64_t local)
{
	struct cursor cur;
	struct definition *row = look_up(dictionary, &dictionary->local_frames, local, &cur);
	if (row && row->translation)
		return row->translation;
	union frame_buffer buffer = { .room = { 0 } };
	struct frame *frame = &buffer.frame;
	if (!row)
		return add_frame(dictionary, frame);

	uint64_t object = cursor_varint(&cur);
	frame->flags = (uint32_t)cursor_varint(&cur);
	frame->offset = cursor_varint(&cur);
	if (frame->flags & FRAME_TRUNCATED && frame->offset >= CUT_REASON_COUNT)
		frame->offset = CUT_UNKNOWN;
	frame->address = frame->offset + zigzag_decode(cursor_varint(&cur));
	uint64_t into = cursor_varint(&cur);
	frame->function_address = into ? frame->address - zigzag_decode(into - 1) : 0;
	struct bytes code = cursor_sized(&cur);
	frame->code_size = (uint8_t)code.size;
	memcpy(frame->code, code.data, code.size);
	frame->name_count = (uint32_t)cursor_varint(&cur);
	for (uint32_t i = 0; i < frame->name_count; i++) {
		struct frame_name *name = &frame->names[i];
		name->function =
			translate_text(dictionary, &dictionary->local_names, cursor_varint(&cur));
		name->file =
			translate_text(dictionary, &dictionary->local_names, cursor_varint(&cur));
		name->line = (uint32_t)cursor_varint(&cur);
	}
	name_object(dictionary, frame, object);
	name_late(dictionary, frame);
	return row->translation = add_frame(dictionary, frame);
}

static uint32_t add_stack(struct dictionary *dictionary, uint32_t callers, uint32_t frame)
{
	uint32_t *id = pair_index_slot(&dictionary->stack_ids, dictionary->stacks.items,
				       sizeof(struct stack_node), dictionary->stacks.count, frame,
				       callers);
	if (!id || !frame ||
	    (!*id && !vec_push(&dictionary->stacks, (struct stack_node){ frame, callers }))) {
		dictionary->out_of_memory = true;
		return 0;
	}
	if (!*id)
		*id = (uint32_t)dictionary->stacks.count;
	return *id;
}

static uint32_t damaged_stack(struct dictionary *dictionary)
{
	union frame_buffer buffer = { .room = { 0 } };
	buffer.frame.offset = CUT_DAMAGED;
	buffer.frame.flags = FRAME_TRUNCATED;
	dictionary->saw_undefined = true;
	return add_stack(dictionary, 0, add_frame(dictionary, &buffer.frame));
}

static bool frame_is_hidden(const struct dictionary *dictionary, uint32_t id)
{
	const struct frame *frame = (const void *)intern_get(&dictionary->frames, id).data;
	return id && frame->flags & FRAME_INTERNAL && !dictionary->keeps_internal;
}

uint32_t dictionary_stack(struct dictionary *dictionary, uint64_t local)
{
	struct local_stack *stacks = dictionary->local_stacks.items;
	uint32_t stack = 0;
	local = stack_row(dictionary, local);
	for (dictionary->path.count = 0; local; local = stacks[local].callers) {
		if (local >= dictionary->local_stacks.count || !stacks[local].depth) {
			stack = damaged_stack(dictionary);
			break;
		}
		stack = stacks[local].translation;
		if (stacks[local].translated)
			break;
		if (!vec_push(&dictionary->path, (uint32_t)local)) {
			dictionary->out_of_memory = true;
			return 0;
		}
	}
	while (dictionary->path.count) {
		struct local_stack *entry =
			&stacks[dictionary->path.items[--dictionary->path.count]];
		uint32_t frame = translate_frame(dictionary, entry->frame);
		if (!frame_is_hidden(dictionary, frame))
			stack = add_stack(dictionary, stack, frame);
		entry->translation = stack;
		entry->translated = true;
	}
	return stack;
}

static uint32_t import_frame(struct dictionary *dictionary, const struct dictionary *other,
			     uint32_t id)
{
	union frame_buffer buffer;
	struct frame *frame = &buffer.frame;
	struct bytes bytes = intern_get(&other->frames, id);
	memcpy(buffer.room, bytes.data, bytes.size);
#define IMPORT(string) ((string) = add_string(dictionary, intern_get(&other->strings, string)))
	IMPORT(frame->object);
	IMPORT(frame->build_id);
	for (uint32_t i = 0; i < frame->name_count; i++) {
		IMPORT(frame->names[i].function);
		IMPORT(frame->names[i].file);
	}
	return add_frame(dictionary, frame);
}

uint32_t dictionary_import_stack(struct dictionary *dictionary, const struct dictionary *other,
				 uint32_t stack)
{
	for (dictionary->path.count = 0; stack; stack = other->stacks.items[stack - 1].callers) {
		if (!vec_push(&dictionary->path, other->stacks.items[stack - 1].frame)) {
			dictionary->out_of_memory = true;
			return 0;
		}
	}
	while (dictionary->path.count) {
		uint32_t frame = dictionary->path.items[--dictionary->path.count];
		stack = add_stack(dictionary, stack, import_frame(dictionary, other, frame));
	}
	return stack;
}

static void definitions_deinit(struct definitions *table)
{
	buf_deinit(&table->data);
	id_rows_deinit(&table->ids);
	vec_deinit(&table->rows);
}

void dictionary_begin_segment(struct dictionary *dictionary)
{
	definitions_deinit(&dictionary->local_strings);
	definitions_deinit(&dictionary->local_names);
	definitions_deinit(&dictionary->local_objects);
	definitions_deinit(&dictionary->local_frames);
	id_rows_deinit(&dictionary->local_stack_ids);
	vec_deinit(&dictionary->local_stacks);
}

void dictionary_deinit(struct dictionary *dictionary)
{
	dictionary_begin_segment(dictionary);
	intern_deinit(&dictionary->strings);
	intern_deinit(&dictionary->frames);
	pair_index_deinit(&dictionary->stack_ids);
	vec_deinit(&dictionary->stacks);
	vec_deinit(&dictionary->path);
	map_for_each(&dictionary->objects, entry)
		object_put(entry->pointer);
	map_deinit(&dictionary->objects);
	map_deinit(&dictionary->late_names);
}
