#include "format/encoder.h"

#include "base/intern.h"
#include "base/map.h"
#include "base/util.h"
#include "format/chunk_builder.h"

/* With EVENT_BYTES_LIMIT, these keep the largest chunk under CHUNK_SIZE_LIMIT. */
#define CHUNK_EVENT_LIMIT 32768
#define CHUNK_VARIABLE_BYTES MIB
#define ATTACHMENT_PIECE_SIZE (4 * MIB)

/* What a segment may define, which bounds the memory of writer and reader. */
#define SEGMENT_STACKS 500000
#define SEGMENT_FRAMES 200000
#define SEGMENT_STRING_BYTES (8 * MIB)

struct frame_identity {
	uint64_t offset;
	uint32_t object, flags;
};

struct stack_entry {
	uint32_t callers, frame, depth;
	uint32_t carried; /* Its id in the next segment, once it has one. */
};

/* What one segment has defined. Everything is indexed by id - 1. */
struct tables {
	struct intern strings, frames;
	struct map object_ids, stack_ids;
	VEC(struct object *) objects;
	VEC(struct stack_entry) stacks;
	size_t string_bytes;
	uint32_t strings_written, stacks_written;
	/* The checkpoint's share, which does not count towards the segment's limits. */
	size_t carried_stacks, carried_frames;
	uint64_t checkpoint_events, other_events;
};

struct info_entry {
	char *key, *value;
};

struct encoder {
	struct chunk_builder *builder;
	VEC(struct info_entry) info;
	struct tables tables, previous;
	struct column_writer columns;
	struct job job;	      /* Collects the new frames of the chunk being filled. */
	size_t defined_bytes; /* Of its new strings and stacks, at most. */
	uint32_t segments;
	uint64_t chunk_time, time;
	uint64_t events, lost;
};

static void tables_deinit(struct tables *tables)
{
	intern_deinit(&tables->strings);
	intern_deinit(&tables->frames);
	map_deinit(&tables->object_ids);
	map_deinit(&tables->stack_ids);
	vec_for_each(&tables->objects, object)
		object_put(*object);
	vec_deinit(&tables->objects);
	vec_deinit(&tables->stacks);
}

struct tracer_error *encoder_create(struct sink *sink, struct namer *namer, struct encoder **ret)
{
	scoped_free struct encoder *encoder = calloc(1, sizeof(*encoder));
	if (!encoder)
		return tracer_error_nomem();
	TRY(chunk_builder_create(sink, namer, &encoder->builder));
	*ret = take_ptr(encoder);
	return NULL;
}

void encoder_destroy(struct encoder *encoder)
{
	if (!encoder)
		return;
	chunk_builder_destroy(encoder->builder);
	vec_for_each(&encoder->info, entry) {
		free(entry->key);
		free(entry->value);
	}
	vec_deinit(&encoder->info);
	tables_deinit(&encoder->tables);
	tables_deinit(&encoder->previous);
	column_writer_deinit(&encoder->columns);
	job_deinit(&encoder->job);
	free(encoder);
}

static uint32_t out_of_memory(struct encoder *encoder)
{
	chunk_builder_fail(encoder->builder, tracer_error_nomem());
	return 0;
}

static bool has_room(struct encoder *encoder, size_t count, const char *what)
{
	if (count + 1 < SEGMENT_ID_LIMIT)
		return true;
	chunk_builder_fail(encoder->builder,
			   tracer_error_create(-E2BIG, "a segment needs more than %u %s",
					       SEGMENT_ID_LIMIT, what));
	return false;
}

void encoder_set_info(struct encoder *encoder, const char *key, const char *value)
{
	scoped_free char *key_copy = strdup(key);
	scoped_free char *value_copy = strndup(value, NAME_SIZE_LIMIT);
	if (!key_copy || !value_copy || !vec_reserve(&encoder->info, encoder->info.count + 1)) {
		out_of_memory(encoder);
		return;
	}
	vec_for_each(&encoder->info, entry) {
		if (!strcmp(entry->key, key)) {
			free(entry->value);
			entry->value = take_ptr(value_copy);
			return;
		}
	}
	encoder->info.items[encoder->info.count++] =
		(struct info_entry){ take_ptr(key_copy), take_ptr(value_copy) };
}

static void put_definitions(struct tables *tables, struct payload *payload)
{
	struct buf *out = &payload->data;
	buf_put_varint(out, tables->strings_written + 1);
	buf_put_varint(out, intern_count(&tables->strings) - tables->strings_written);
	while (tables->strings_written < intern_count(&tables->strings))
		buf_put_sized(out, intern_get(&tables->strings, ++tables->strings_written));
	payload_end_part(payload);

	size_t first = tables->stacks_written, end = tables->stacks.count;
	buf_put_varint(out, first + 1);
	buf_put_varint(out, end - first);
	for (size_t i = first; i < end; i++)
		buf_put_varint(out, i + 1 - tables->stacks.items[i].callers);
	payload_end_part(payload);
	for (size_t i = first; i < end; i++)
		buf_put_varint(out, tables->stacks.items[i].frame);
	payload_end_part(payload);
	tables->stacks_written = (uint32_t)end;
}

void encoder_flush(struct encoder *encoder, uint64_t time)
{
	encoder->time = MAX(encoder->time, time);
	struct job *job = &encoder->job;
	if (!encoder->columns.count && !encoder->columns.failed && !encoder->defined_bytes &&
	    encoder->time == encoder->chunk_time)
		return;
	job->header = (struct chunk_header){
		.type = CHUNK_EVENTS,
		.first_time = encoder->chunk_time,
		.last_time = encoder->time,
		.lost = encoder->lost,
		.value = encoder->columns.count,
	};
	put_definitions(&encoder->tables, &job->payload);
	column_writer_finish(&encoder->columns, &job->payload);
	chunk_builder_submit(encoder->builder, job);
	encoder->chunk_time = encoder->time;
	encoder->defined_bytes = 0;
}

static inline void flush_if_full(struct encoder *encoder)
{
	if (unlikely(encoder->columns.count >= CHUNK_EVENT_LIMIT ||
		     encoder->columns.span_bytes + encoder->defined_bytes >= CHUNK_VARIABLE_BYTES))
		encoder_flush(encoder, 0);
}

void encoder_begin_segment(struct encoder *encoder, uint64_t time)
{
	if (encoder->segments++)
		encoder_flush(encoder, time);
	encoder->chunk_time = encoder->time = MAX(encoder->time, time);
	job_deinit(&encoder->job);
	tables_deinit(&encoder->previous);
	encoder->previous = encoder->tables;
	encoder->tables = (struct tables){ 0 };

	struct job job = { .header = {
				   .type = CHUNK_SEGMENT,
				   .first_time = encoder->time,
				   .last_time = encoder->time,
				   .lost = encoder->lost,
			   } };
	buf_put_varint(&job.payload.data, encoder->info.count);
	vec_for_each(&encoder->info, entry) {
		buf_put_sized(&job.payload.data, bytes_of_string(entry->key));
		buf_put_sized(&job.payload.data, bytes_of_string(entry->value));
	}
	payload_end_part(&job.payload);
	chunk_builder_submit(encoder->builder, &job);
}

bool encoder_segment_full(const struct encoder *encoder, uint64_t size_limit)
{
	const struct tables *tables = &encoder->tables;
	if (tables->stacks.count - tables->carried_stacks > SEGMENT_STACKS ||
	    intern_count(&tables->frames) - tables->carried_frames > SEGMENT_FRAMES ||
	    tables->string_bytes > SEGMENT_STRING_BYTES)
		return true;
	/* A checkpoint larger than the limit must not leave a trace of nothing but checkpoints. */
	return tables->other_events > tables->checkpoint_events &&
	       chunk_builder_segment_bytes(encoder->builder) >= size_limit;
}

uint32_t encoder_string(struct encoder *encoder, struct bytes string)
{
	struct tables *tables = &encoder->tables;
	uint32_t known = intern_count(&tables->strings);
	if (!string.size || !has_room(encoder, known, "strings"))
		return 0;
	string.size = MIN(string.size, NAME_SIZE_LIMIT);
	uint32_t id = intern_add(&tables->strings, string.data, string.size);
	if (!id)
		return out_of_memory(encoder);
	if (id > known) {
		tables->string_bytes += string.size + sizeof(struct bytes);
		encoder->defined_bytes += string.size + VARINT_MAX_SIZE;
		flush_if_full(encoder);
	}
	return id;
}

static uint32_t object_id(struct encoder *encoder, struct object *object)
{
	struct tables *tables = &encoder->tables;
	struct map_entry *entry = map_insert(&tables->object_ids, (uintptr_t)object);
	if (!entry || (!entry->value && !vec_push(&tables->objects, object_get(object))))
		return out_of_memory(encoder);
	if (!entry->value)
		entry->value = tables->objects.count;
	return (uint32_t)entry->value;
}

uint32_t encoder_frame(struct encoder *encoder, struct object *object, struct frame_key key)
{
	struct tables *tables = &encoder->tables;
	uint32_t known = intern_count(&tables->frames);
	if (!has_room(encoder, known, "frames"))
		return 0;
	struct frame_identity identity = { key.offset, 0, key.flags };
	if (object && !(identity.object = object_id(encoder, object)))
		return 0;
	uint32_t id = intern_add(&tables->frames, &identity, sizeof(identity));
	if (!id)
		return out_of_memory(encoder);
	if (id > known && !vec_push(&encoder->job.frames,
				    (struct new_frame){ object_get(object), identity.object, key }))
		return out_of_memory(encoder);
	return id;
}

uint32_t encoder_stack(struct encoder *encoder, uint32_t callers, uint32_t frame)
{
	struct tables *tables = &encoder->tables;
	uint64_t key = (uint64_t)callers << 32 | frame;
	struct map_entry *entry = map_find(&tables->stack_ids, key);
	if (likely(entry))
		return (uint32_t)entry->value;

	if (callers > tables->stacks.count || !has_room(encoder, tables->stacks.count, "stacks"))
		return 0;
	uint32_t depth = callers ? tables->stacks.items[callers - 1].depth + 1 : 1;
	if (depth > STORED_DEPTH_LIMIT)
		return callers;
	if (!vec_push(&tables->stacks, (struct stack_entry){ callers, frame, depth, 0 }) ||
	    !(entry = map_insert(&tables->stack_ids, key)))
		return out_of_memory(encoder);
	entry->value = tables->stacks.count;
	encoder->defined_bytes += VARINT_MAX_SIZE;
	flush_if_full(encoder);
	return (uint32_t)tables->stacks.count;
}

static uint32_t carry_frame(struct encoder *encoder, uint32_t old_frame)
{
	const struct tables *old = &encoder->previous;
	if (!old_frame)
		return 0;
	struct frame_identity identity;
	memcpy(&identity, intern_get(&old->frames, old_frame).data, sizeof(identity));
	return encoder_frame(encoder,
			     identity.object ? old->objects.items[identity.object - 1] : NULL,
			     (struct frame_key){ identity.offset, identity.flags });
}

uint32_t encoder_carry_stack(struct encoder *encoder, uint32_t old_stack)
{
	struct stack_entry *old = encoder->previous.stacks.items;
	if (old_stack > encoder->previous.stacks.count)
		return 0;
	scoped_vec VEC(uint32_t) path = { 0 };
	for (; old_stack && !old[old_stack - 1].carried; old_stack = old[old_stack - 1].callers)
		if (!vec_push(&path, old_stack))
			return out_of_memory(encoder);
	uint32_t stack = old_stack ? old[old_stack - 1].carried : 0;
	while (path.count) {
		struct stack_entry *entry = &old[path.items[--path.count] - 1];
		stack = encoder_stack(encoder, stack, carry_frame(encoder, entry->frame));
		entry->carried = stack;
	}
	encoder->tables.carried_stacks = encoder->tables.stacks.count;
	encoder->tables.carried_frames = intern_count(&encoder->tables.frames);
	return stack;
}

void encoder_add(struct encoder *encoder, const struct tracer_event *event)
{
	uint32_t flags = event->flags;
	uint64_t delta = 0;
	if (likely(event->time >= encoder->time))
		delta = event->time - encoder->time;
	else if (!(flags & EVENT_CHECKPOINT))
		flags |= EVENT_LATE;
	encoder->time += delta;
	column_writer_add(&encoder->columns, event, delta, flags);

	if (unlikely(flags & EVENT_CHECKPOINT)) {
		encoder->tables.checkpoint_events++;
	} else {
		encoder->tables.other_events++;
		encoder->events++;
		if (unlikely(event->kind == EVENT_lost))
			encoder->lost += event->lost.count;
	}
	flush_if_full(encoder);
}

void encoder_attach(struct encoder *encoder, uint64_t key, struct bytes data)
{
	size_t pieces = MAX(howmany(data.size, ATTACHMENT_PIECE_SIZE), 1);
	struct cursor cur = cursor_of(data);
	for (size_t i = 0; i < pieces; i++) {
		struct job job = { .header = {
					   .type = CHUNK_ATTACHMENT,
					   .segment = (uint32_t)pieces,
					   .sequence = (uint32_t)i,
					   .first_time = encoder->time,
					   .last_time = encoder->time,
					   .value = key,
				   } };
		struct bytes piece =
			cursor_take(&cur, MIN(cursor_left(&cur), ATTACHMENT_PIECE_SIZE));
		buf_put(&job.payload.data, piece.data, piece.size);
		payload_end_part(&job.payload);
		chunk_builder_submit(encoder->builder, &job);
	}
}

void encoder_call(struct encoder *encoder, void (*fn)(void *arg), void *arg)
{
	chunk_builder_submit(encoder->builder, &(struct job){ .call = fn, .arg = arg });
}

struct tracer_error *encoder_sync(struct encoder *encoder)
{
	chunk_builder_wait(encoder->builder);
	return encoder_error(encoder);
}

struct tracer_error *encoder_error(struct encoder *encoder)
{
	return chunk_builder_error(encoder->builder);
}

struct encoder_totals encoder_totals(const struct encoder *encoder)
{
	return (struct encoder_totals){ encoder->events, encoder->lost,
					chunk_builder_bytes(encoder->builder) };
}
