/*
 * The trace file, through every command that reads one. The input is a choice of command, a place
 * to damage (16 bits; 0 for none), and chunks with their payloads uncompressed. A payload runs to
 * the next marker, and this gives it the right sizes and checksums.
 */
#include <zstd.h>

#include "format/chunk.h"
#include "fuzz.h"
#include "reader/reader.h"

#define VARIANT_LIBRARY 128 /* From here on, libtracer reads the trace, and no command. */

static struct chunk_header header_read(struct cursor *chunk)
{
	struct chunk_header header = { .type = cursor_u32(chunk) };
	header.segment = cursor_u32(chunk);
	header.sequence = cursor_u32(chunk);
	header.first_time = cursor_u64(chunk);
	header.last_time = cursor_u64(chunk);
	header.lost = cursor_u64(chunk);
	header.value = cursor_u64(chunk);
	return header;
}

static struct cursor chunk_take(struct cursor *input)
{
	const unsigned char *start = input->data + input->pos;
	const unsigned char *marker =
		memmem(start, cursor_left(input), CHUNK_SYNC, CHUNK_SYNC_SIZE);
	struct bytes chunk =
		cursor_take(input, marker ? (size_t)(marker - start) : cursor_left(input));
	cursor_take(input, marker ? CHUNK_SYNC_SIZE : 0);
	return cursor_of(chunk);
}

static void file_seal(struct cursor *input, struct buf *file)
{
	static ZSTD_CCtx *zstd;
	static struct buf compressed;
	zstd = zstd ?: ZSTD_createCCtx();
	unsigned char start[TRACE_HEADER_SIZE];
	trace_header_pack(start);
	buf_put(file, start, sizeof(start));
	for (uint64_t index_offset = 0; cursor_left(input);) {
		struct cursor chunk = chunk_take(input);
		struct chunk_header header = header_read(&chunk);
		struct bytes payload = cursor_take(&chunk, cursor_left(&chunk));
		if (header.type == CHUNK_INDEX)
			index_offset = file->size;
		if (header.type == CHUNK_END && !header.value)
			header.value = index_offset;
		fuzz_must(chunk_compress(zstd, &header, &payload, 1, &compressed));
		buf_put(file, compressed.data, compressed.size);
	}
}

static void event_print(struct tracer_reader *reader, const struct tracer_event *event,
			struct buf *out)
{
	buf_put(out, event, offsetof(struct tracer_event, tid) + sizeof(event->tid));
	const char *field;
	for (size_t i = 0, size; (field = tracer_event_field(event, i)); i++) {
		uint64_t number = 0;
		const void *bytes = tracer_event_bytes(reader, event, field, &size);
		if (bytes)
			buf_put(out, bytes, size);
		else
			tracer_event_number(event, field, &number);
		buf_put_varint(out, number);
	}
}

static void events_print(int fd, bool threads, struct buf *out)
{
	scoped(tracer_reader_close_pointee) struct tracer_reader *reader = NULL;
	if (!fuzz_may(tracer_reader_open_fd(fd, &reader)))
		return;
	if (threads)
		reader_force_threads(reader);
	const struct tracer_event *event;
	while (fuzz_may(tracer_reader_next(reader, &event)) && event)
		event_print(reader, event, out);
	buf_printf(out, "%s", tracer_reader_warning(reader) ?: "");
}

/* No input is large enough to start the reader's threads, which must change nothing. */
static void threads_compare(int fd)
{
	scoped(buf_deinit) struct buf serial = { 0 }, parallel = { 0 };
	events_print(fd, false, &serial);
	events_print(fd, true, &parallel);
	fuzz_require(bytes_equal(buf_bytes(&serial), buf_bytes(&parallel)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = { .data = data, .size = size };
	struct fuzz_choice choice = fuzz_choose(&input);
	size_t damage = cursor_u16(&input);
	scoped(buf_deinit) struct buf file = { 0 };
	file_seal(&input, &file);
	if (damage % 2)
		file.size = MIN(file.size, damage / 2);
	else if (damage && damage / 2 < file.size)
		file.data[damage / 2] ^= 1;
	scoped_fd fd = fuzz_file(buf_bytes(&file));
	if (choice.variant < VARIANT_LIBRARY)
		fuzz_command(choice, fd);
	else
		threads_compare(fd);
	return 0;
}
