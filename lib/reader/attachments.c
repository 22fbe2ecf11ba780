#include "reader/state.h"

struct assembly {
	struct buf data;
	uint32_t pieces;
	bool whole;
};

/* A piece out of order, such as a second copy's, is left out. */
static struct tracer_error *add_piece(struct input *input, const struct found_chunk *chunk,
				      struct assembly *assembly)
{
	if (assembly->whole || chunk->header.sequence != assembly->pieces)
		return NULL;
	if (assembly->data.size + chunk->header.raw_size > ATTACHMENT_SIZE_LIMIT) {
		input_mark_damage(input, chunk->offset);
		return NULL;
	}
	bool intact;
	TRY(input_load(input, chunk, &assembly->data, &intact));
	assembly->pieces += intact;
	assembly->whole = intact && assembly->pieces == chunk->header.segment;
	return NULL;
}

struct tracer_error *attachment_keep(struct tracer_reader *reader, const struct found_chunk *chunk)
{
	struct map_entry *entry = map_insert(&reader->streamed_attachments, chunk->header.value);
	if (!entry || (!entry->pointer && !(entry->pointer = calloc(1, sizeof(struct assembly)))))
		return tracer_error_nomem();
	return add_piece(&reader->input, chunk, entry->pointer);
}

static struct tracer_error *assemble(struct input *input, uint64_t key, struct assembly *assembly)
{
	vec_for_each(&input->attachments, landmark) {
		if (landmark->value != key)
			continue;
		struct found_chunk chunk;
		input->position = landmark->offset;
		TRY(input_next(input, &chunk));
		if (chunk.header.type == CHUNK_ATTACHMENT && chunk.header.value == key)
			TRY(add_piece(input, &chunk, assembly));
	}
	return NULL;
}

struct tracer_error *reader_attachment(struct tracer_reader *reader, uint64_t key, struct buf *out)
{
	struct input *input = &reader->input;
	const struct assembly *kept = map_get(&reader->streamed_attachments, key);
	if (kept && kept->whole) {
		buf_put(out, kept->data.data, kept->data.size);
		return out->failed ? tracer_error_nomem() : NULL;
	}
	uint64_t position = input->position;
	size_t size = out->size;
	struct assembly assembly = { .data = *out };
	struct tracer_error *err = assemble(input, key, &assembly);
	input->position = position;
	*out = assembly.data;
	if (err || assembly.whole)
		return err;
	out->size = size;
	return tracer_error_create(-ENOENT, "the trace lacks attachment %#llx",
				   (unsigned long long)key);
}

void reader_drop_attachments(struct tracer_reader *reader)
{
	map_for_each(&reader->streamed_attachments, entry) {
		struct assembly *assembly = entry->pointer;
		if (assembly)
			buf_deinit(&assembly->data);
		free(assembly);
	}
	map_deinit(&reader->streamed_attachments);
}
