#include "reader/input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/cursor.h"
#include "base/util.h"

#define SCAN_SIZE (64 * KIB)

void input_mark_damage(struct input *input, uint64_t offset)
{
	if (!input->damaged || offset < input->first_damage)
		input->first_damage = offset;
	input->damaged = true;
}

/* Moves the window's start to offset, keeping what it has from there on. */
static void window_move(struct input *input, uint64_t offset)
{
	struct buf *window = &input->window;
	uint64_t skip = offset - input->window_offset;
	window->size =
		offset >= input->window_offset && skip < window->size ? window->size - skip : 0;
	if (window->size)
		memmove(window->data, window->data + skip, window->size);
	input->window_offset = offset;
}

/* The bytes at offset: at least `size` of them, unless the input ends first. */
static struct tracer_error *peek(struct input *input, uint64_t offset, size_t size,
				 struct bytes *ret)
{
	struct buf *window = &input->window;
	if (offset < input->window_offset || offset + size > input->window_offset + window->size)
		window_move(input, offset);
	size_t skip = offset - input->window_offset;
	while (window->size < skip + size) {
		size_t wanted = skip + size - window->size;
		uint64_t from = input->window_offset + window->size;
		wanted = input->stream ? MAX(wanted, SCAN_SIZE)
				       : MIN(wanted, input->size - MIN(from, input->size));
		if (!buf_reserve(window, wanted + 1))
			return tracer_error_nomem();
		unsigned char *to = window->data + window->size;
		ssize_t got = input->stream ? read(input->fd, to, wanted)
					    : pread(input->fd, to, wanted, (off_t)from);
		if (!got)
			break;
		if (got > 0)
			window->size += (size_t)got;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = input->fd, .events = POLLIN }, 1, -1);
		else if (errno != EINTR)
			return tracer_error_create(errno, "read the trace");
	}
	*ret = (struct bytes){ window->data + skip, window->size - skip };
	return NULL;
}

/* Moves on to the next place where a chunk could start. */
static struct tracer_error *skip_to_marker(struct input *input)
{
	struct bytes bytes;
	input->position++;
	TRY(peek(input, input->position, CHUNK_HEADER_SIZE, &bytes));
	if (!input->stream && bytes.size < 2 * (size_t)CHUNK_HEADER_SIZE)
		TRY(peek(input, input->position, SCAN_SIZE, &bytes));
	const unsigned char *marker = memmem(bytes.data, bytes.size, CHUNK_SYNC, CHUNK_SYNC_SIZE);
	input->position += marker ? (size_t)(marker - bytes.data)
				  : bytes.size - MIN(bytes.size, CHUNK_SYNC_SIZE - 1);
	return NULL;
}

static void note_extent(struct input *input, const struct chunk_header *header)
{
	if (header->type == CHUNK_ATTACHMENT)
		return;
	if (!input->seen_any) {
		input->start_time = header->first_time;
		/* What a ring dropped before its oldest segment is not this trace's loss. */
		input->lost_before = header->type == CHUNK_SEGMENT ? header->lost : 0;
		input->seen_any = true;
	}
	input->end_time = MAX(input->end_time, header->last_time);
	input->lost = MAX(input->lost, header->lost);
	input->finished |= header->type == CHUNK_END;
}

struct tracer_error *input_next(struct input *input, struct found_chunk *ret)
{
	for (;;) {
		struct bytes bytes;
		ret->offset = input->position;
		TRY(peek(input, ret->offset, CHUNK_HEADER_SIZE, &bytes));
		if (bytes.size < CHUNK_HEADER_SIZE) {
			/* A cut file ends in part of a chunk; a finished one in nothing. */
			if (bytes.size && input->finished)
				input_mark_damage(input, ret->offset);
			break;
		}
		if (!chunk_header_unpack(bytes.data, &ret->header) || !ret->header.type) {
			input_mark_damage(input, ret->offset);
			TRY(skip_to_marker(input));
			continue;
		}
		size_t size = CHUNK_HEADER_SIZE + ret->header.stored_size;
		if (input->stream)
			TRY(peek(input, ret->offset, size, &bytes));
		if (size <= (input->stream ? bytes.size : input->size - ret->offset)) {
			input->position += size;
			note_extent(input, &ret->header);
			return NULL;
		}
		if (!input->finished)
			break;
		/* Bytes are missing from the middle, so this chunk seems to run past the end. */
		input_mark_damage(input, ret->offset);
		TRY(skip_to_marker(input));
	}
	input->at_end = true;
	ret->header.type = 0;
	return NULL;
}

struct tracer_error *input_load(struct input *input, const struct found_chunk *chunk,
				struct buf *out, bool *intact)
{
	const struct chunk_header *header = &chunk->header;
	uint64_t offset = chunk->offset + CHUNK_HEADER_SIZE;
	struct bytes stored;
	TRY(peek(input, offset, header->stored_size, &stored));
	if (!buf_reserve(out, header->raw_size + 1))
		return tracer_error_nomem();
	*intact = stored.size >= header->stored_size &&
		  ZSTD_decompressDCtx(input->zstd, out->data + out->size, header->raw_size,
				      stored.data, header->stored_size) == header->raw_size;
	if (*intact) {
		out->size += header->raw_size;
	} else {
		/* If bytes were cut out, the next chunk starts inside this one. */
		input_mark_damage(input, chunk->offset);
		input->position = offset;
	}
	return NULL;
}

static bool add_landmark(struct input *input, uint64_t type, struct landmark landmark)
{
	if (type == CHUNK_SEGMENT)
		return vec_push(&input->segments, landmark);
	return type != CHUNK_ATTACHMENT || vec_push(&input->attachments, landmark);
}

/* Gives a type of 0 unless a chunk of this type is exactly there. */
static struct tracer_error *chunk_at(struct input *input, uint64_t offset, uint32_t type,
				     struct found_chunk *ret)
{
	struct bytes bytes = { 0 };
	if (offset < input->size)
		TRY(peek(input, offset, CHUNK_HEADER_SIZE, &bytes));
	ret->offset = offset;
	if (bytes.size < CHUNK_HEADER_SIZE || !chunk_header_unpack(bytes.data, &ret->header) ||
	    ret->header.type != type)
		ret->header.type = 0;
	return NULL;
}

static struct tracer_error *read_index(struct input *input, bool *found)
{
	struct found_chunk first, end, index;
	*found = false;
	TRY(chunk_at(input, input->size - CHUNK_HEADER_SIZE, CHUNK_END, &end));
	TRY(chunk_at(input, TRACE_HEADER_SIZE, CHUNK_SEGMENT, &first));
	if (!end.header.type || !first.header.type)
		return NULL;
	TRY(chunk_at(input, end.header.value, CHUNK_INDEX, &index));
	if (!index.header.type ||
	    index.offset + CHUNK_HEADER_SIZE + index.header.stored_size != end.offset)
		return NULL;
	scoped(buf_deinit) struct buf payload = { 0 };
	TRY(input_load(input, &index, &payload, found));
	if (!*found)
		return NULL;
	for (struct cursor cur = cursor_of(buf_bytes(&payload)); cursor_left(&cur);) {
		uint64_t type = cursor_varint(&cur), offset = cursor_varint(&cur);
		struct landmark landmark = { offset, cursor_varint(&cur) };
		if (cur.failed || offset >= input->size)
			break;
		if (!add_landmark(input, type, landmark))
			return tracer_error_nomem();
	}
	note_extent(input, &first.header);
	note_extent(input, &end.header);
	return NULL;
}

/* Learns a file's extent and landmarks from its index, or else from every header. */
static struct tracer_error *survey(struct input *input)
{
	bool indexed;
	TRY(read_index(input, &indexed));
	if (indexed)
		return NULL;
	struct found_chunk chunk;
	TRY(chunk_at(input, input->size - CHUNK_HEADER_SIZE, CHUNK_END, &chunk));
	input->finished = chunk.header.type;
	input->position = TRACE_HEADER_SIZE;
	do {
		TRY(input_next(input, &chunk));
		const struct chunk_header *header = &chunk.header;
		uint64_t value = header->type == CHUNK_SEGMENT ? header->first_time : header->value;
		if (!add_landmark(input, header->type, (struct landmark){ chunk.offset, value }))
			return tracer_error_nomem();
	} while (chunk.header.type);
	return NULL;
}

static struct tracer_error *check_start(struct input *input)
{
	struct bytes start;
	TRY(peek(input, 0, TRACE_HEADER_SIZE + CHUNK_HEADER_SIZE, &start));
	if (!start.size)
		return tracer_error_create(-ENODATA, "empty: nothing was recorded into it");
	uint32_t version;
	if (start.size >= TRACE_HEADER_SIZE && trace_header_unpack(start.data, &version)) {
		if (version > TRACE_VERSION)
			return tracer_error_create(
				-EPROTONOSUPPORT,
				"written in format %u, newer than this build's %d: upgrade Tracer",
				version, TRACE_VERSION);
		return NULL;
	}
	bool magic = !memcmp(start.data, TRACE_MAGIC, MIN(start.size, TRACE_MAGIC_SIZE));
	struct chunk_header header;
	if (magic || (start.size >= TRACE_HEADER_SIZE + CHUNK_HEADER_SIZE &&
		      chunk_header_unpack(start.data + TRACE_HEADER_SIZE, &header))) {
		input_mark_damage(input, 0);
		return NULL;
	}
	if (start.size >= TRACE_MAGIC_SIZE && memmem(start.data, TRACE_MAGIC_SIZE + 2, "TRACE", 5))
		return tracer_error_create(
			-EBADMSG,
			"a trace that was converted as if it were text: copy it in binary");
	return tracer_error_create(-EBADMSG, "not a trace: make one with `tracectl record`");
}

struct tracer_error *input_init(struct input *input, int fd)
{
	*input = (struct input){ .fd = fd, .zstd = ZSTD_createDCtx() };
	if (!input->zstd)
		return tracer_error_nomem();
	struct stat status;
	if (fstat(fd, &status) < 0)
		return tracer_error_create(errno, "stat the trace");
	if (S_ISDIR(status.st_mode))
		return tracer_error_create(-EISDIR, "a directory, not a trace");
	input->stream = !S_ISREG(status.st_mode);
	input->size = input->stream ? 0 : (uint64_t)status.st_size;
	TRY(check_start(input));
	if (!input->stream)
		TRY(survey(input));
	input->position = TRACE_HEADER_SIZE;
	return NULL;
}

struct tracer_error *input_clone(struct input *input, const struct input *origin)
{
	*input = *origin;
	input->window = (struct buf){ 0 };
	memset(&input->segments, 0, sizeof(input->segments));
	memset(&input->attachments, 0, sizeof(input->attachments));
	input->zstd = ZSTD_createDCtx();
	bool copied = input->zstd;
	if ((input->fd = fcntl(origin->fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return tracer_error_create(errno, "duplicate the trace's descriptor");
	vec_for_each(&origin->segments, segment)
		copied &= vec_push(&input->segments, *segment);
	vec_for_each(&origin->attachments, attachment)
		copied &= vec_push(&input->attachments, *attachment);
	return copied ? NULL : tracer_error_nomem();
}

void input_deinit(struct input *input)
{
	close_if_open(&input->fd);
	buf_deinit(&input->window);
	ZSTD_freeDCtx(input->zstd);
	vec_deinit(&input->segments);
	vec_deinit(&input->attachments);
}
