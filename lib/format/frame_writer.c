#include "format/frame_writer.h"

#include "base/util.h"

#define CHUNK_TARGET_SIZE (2 * MIB)

/* The frames of one object, as the namer is asked about them. */
struct batch {
	struct frame_writer *writer;
	const struct new_frame *frames;
	const size_t *order; /* From the namer's index to one in frames. */
	size_t count;
};

static void row_end(struct frame_writer *writer, struct pending_rows *rows, size_t start)
{
	writer->failed |=
		!vec_push(&rows->rows, (struct row_span){ start, rows->data.size - start });
}

static uint32_t name_id(struct frame_writer *writer, const char *name)
{
	if (!name || !*name)
		return 0;
	struct bytes text = { (const unsigned char *)name, strnlen(name, NAME_SIZE_LIMIT) };
	uint32_t known = intern_count(&writer->name_ids);
	size_t row_size = text.size + VARINT_MAX_SIZE;
	if (known + 1 >= SEGMENT_ID_LIMIT ||
	    writer->name_bytes + row_size > SEGMENT_TABLE_SIZE_LIMIT)
		return intern_find(&writer->name_ids, text.data, text.size);
	uint32_t id = intern_add(&writer->name_ids, text.data, text.size);
	writer->failed |= !id;
	if (id > known) {
		writer->name_bytes += row_size;
		size_t start = writer->names.data.size;
		buf_put_sized(&writer->names.data, text);
		row_end(writer, &writer->names, start);
	}
	return id;
}

static void encode_frame(struct frame_writer *writer, const struct new_frame *frame, size_t row,
			 const struct frame_description *about)
{
	struct buf *out = &writer->frames.data;
	size_t start = out->size;
	buf_put_varint(out, frame->object_id);
	buf_put_varint(out, frame->key.flags | about->flags);
	buf_put_varint(out, frame->key.offset);
	buf_put_varint(out, zigzag_encode(about->address - frame->key.offset));
	buf_put_varint(out, about->function_address
				    ? zigzag_encode(about->address - about->function_address) + 1
				    : 0);
	buf_put_sized(out, (struct bytes){ about->code.data,
					   MIN(about->code.size, FRAME_CODE_MAX_SIZE) });
	/* Too deep an inlining loses the middle: the last name is the function that is called. */
	uint32_t count = MIN(about->name_count, INLINE_DEPTH_LIMIT);
	buf_put_varint(out, count);
	for (uint32_t i = 0; i < count; i++) {
		const struct source_name *name =
			&about->names[i + 1 < count ? i : about->name_count - 1];
		buf_put_varint(out, name_id(writer, name->function));
		buf_put_varint(out, name_id(writer, name->file));
		buf_put_varint(out, name->line);
	}
	writer->frames.rows.items[row] = (struct row_span){ start, out->size - start };
}

/* A runtime's function brings its own name. Any other frame has none. */
static void encode_undescribed(struct frame_writer *writer, const struct new_frame *frame,
			       size_t row)
{
	struct source_name name = { frame->object ? frame->object->function : NULL };
	struct frame_description about = { .names = &name, .name_count = !!name.function };
	if (name.function && frame->key.flags & FRAME_SOURCE) {
		name.file = frame->object->path;
		name.line = (uint32_t)frame->key.offset;
	}
	if (name.function)
		about.address = frame->key.offset;
	encode_frame(writer, frame, row, &about);
}

static void frame_described(void *receiver, size_t index, const struct frame_description *about)
{
	struct batch *batch = receiver;
	if (index < batch->count)
		encode_frame(batch->writer, &batch->frames[batch->order[index]],
			     batch->order[index], about);
}

static int compare_by_object(const void *left, const void *right, void *frames)
{
	const struct new_frame *a = (struct new_frame *)frames + *(const size_t *)left;
	const struct new_frame *b = (struct new_frame *)frames + *(const size_t *)right;
	if (a->object_id != b->object_id)
		return a->object_id < b->object_id ? -1 : 1;
	return (a->key.offset > b->key.offset) - (a->key.offset < b->key.offset);
}

static struct tracer_error *ask_namer(struct frame_writer *writer, struct namer *namer,
				      const struct new_frame *frames, size_t count)
{
	scoped_free size_t *order = calloc(count, sizeof(*order));
	scoped_free struct frame_key *keys = calloc(count, sizeof(*keys));
	if (!order || !keys)
		return tracer_error_nomem();
	for (size_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof(*order), compare_by_object, (void *)frames);
	for (size_t start = 0, end; start < count; start = end) {
		struct object *object = frames[order[start]].object;
		for (end = start; end < count && frames[order[end]].object == object; end++)
			keys[end] = frames[order[end]].key;
		struct batch batch = { writer, frames, order + start, end - start };
		if (object && !object->function)
			namer->describe(namer, object, keys + start, batch.count, frame_described,
					&batch);
	}
	return NULL;
}

struct tracer_error *frame_writer_add(struct frame_writer *writer, struct namer *namer,
				      const struct new_frame *frames, size_t count)
{
	if (!vec_ensure(&writer->frames.rows, count))
		return tracer_error_nomem();
	if (namer)
		TRY(ask_namer(writer, namer, frames, count));
	for (size_t i = 0; i < count; i++) {
		const struct object *object = frames[i].object;
		if (frames[i].object_id > writer->object_count) {
			struct buf *out = &writer->objects.data;
			size_t start = out->size;
			buf_put_sized(out, bytes_of_string(object->path));
			buf_put_sized(out,
				      (struct bytes){ object->build_id, object->build_id_size });
			row_end(writer, &writer->objects, start);
			writer->object_count++;
		}
		if (!writer->frames.rows.items[i].size)
			encode_undescribed(writer, &frames[i], i);
	}
	if (writer->failed || writer->names.data.failed || writer->objects.data.failed ||
	    writer->frames.data.failed)
		return tracer_error_nomem();
	return NULL;
}

/* Writes as many rows as fit, and returns how many. */
static size_t put_rows(struct pending_rows *pending, struct payload *payload)
{
	const struct row_span *rows = pending->rows.items;
	size_t end = pending->next, size = payload->data.size;
	while (end < pending->rows.count && size < CHUNK_TARGET_SIZE)
		size += rows[end++].size;
	size_t count = end - pending->next;
	buf_put_varint(&payload->data, pending->written + 1);
	buf_put_varint(&payload->data, count);
	for (; pending->next < end; pending->next++)
		buf_put(&payload->data, pending->data.data + rows[pending->next].start,
			rows[pending->next].size);
	payload_end_part(payload);
	pending->written += (uint32_t)count;
	if (end == pending->rows.count)
		pending->next = pending->rows.count = pending->data.size = 0;
	return count;
}

bool frame_writer_next(struct frame_writer *writer, struct payload *payload)
{
	size_t count = put_rows(&writer->names, payload);
	count += put_rows(&writer->objects, payload);
	count += put_rows(&writer->frames, payload);
	return count;
}

static void pending_deinit(struct pending_rows *pending)
{
	buf_deinit(&pending->data);
	vec_deinit(&pending->rows);
}

void frame_writer_deinit(struct frame_writer *writer)
{
	intern_deinit(&writer->name_ids);
	pending_deinit(&writer->names);
	pending_deinit(&writer->objects);
	pending_deinit(&writer->frames);
	*writer = (struct frame_writer){ 0 };
}
