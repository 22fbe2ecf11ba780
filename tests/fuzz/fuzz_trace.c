/*
 * The trace file, through every command that reads one. The input is a choice of command, a place
 * to damage (16 bits; 0 for none), and chunks with their payloads uncompressed. A payload runs to
 * the next marker, and this gives it the right sizes and checksums.
 */
#include <zstd.h>

#include "format/chunk.h"
#include "fuzz.h"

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
	static struct buf sealed;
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
		fuzz_must(chunk_seal(zstd, &header, &payload, 1, &sealed));
		buf_put(file, sealed.data, sealed.size);
	}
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
	fuzz_command(choice, fd);
	return 0;
}
