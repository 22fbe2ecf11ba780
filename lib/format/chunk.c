#include "format/chunk.h"

#include <zstd.h>

#include "base/cursor.h"
#include "base/util.h"

/* A part this long gets zstd blocks, and so entropy tables, of its own. */
#define OWN_BLOCK_SIZE 1024

/* FNV-1a. Any change to one byte changes it; zstd's own checksum covers the payloads. */
static uint32_t header_checksum(const unsigned char *data, size_t size)
{
	uint32_t hash = 2166136261u;
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ data[i]) * 16777619u;
	return hash;
}

#define PACK(out, value) ((out) = mempcpy((out), &(value), sizeof(value)))

void trace_header_pack(unsigned char out[TRACE_HEADER_SIZE])
{
	uint32_t version = TRACE_VERSION;
	unsigned char *next = mempcpy(out, TRACE_MAGIC, TRACE_MAGIC_SIZE);
	PACK(next, version);
	uint32_t checksum = header_checksum(out, (size_t)(next - out));
	memcpy(next, &checksum, sizeof(checksum));
}

bool trace_header_unpack(const unsigned char in[TRACE_HEADER_SIZE], uint32_t *version)
{
	struct cursor cur = { .data = in, .size = TRACE_HEADER_SIZE, .pos = TRACE_MAGIC_SIZE };
	*version = cursor_u32(&cur);
	uint32_t checksum = header_checksum(in, cur.pos);
	return !memcmp(in, TRACE_MAGIC, TRACE_MAGIC_SIZE) && cursor_u32(&cur) == checksum;
}

void chunk_header_pack(const struct chunk_header *header, unsigned char out[CHUNK_HEADER_SIZE])
{
	unsigned char *next = mempcpy(out, CHUNK_SYNC, CHUNK_SYNC_SIZE);
	PACK(next, header->type);
	PACK(next, header->segment);
	PACK(next, header->sequence);
	PACK(next, header->stored_size);
	PACK(next, header->raw_size);
	PACK(next, header->first_time);
	PACK(next, header->last_time);
	PACK(next, header->lost);
	PACK(next, header->value);
	uint32_t checksum = header_checksum(out, (size_t)(next - out));
	memcpy(next, &checksum, sizeof(checksum));
}

bool chunk_header_unpack(const unsigned char in[CHUNK_HEADER_SIZE], struct chunk_header *ret)
{
	if (memcmp(in, CHUNK_SYNC, CHUNK_SYNC_SIZE) != 0)
		return false;
	struct cursor cur = { .data = in, .size = CHUNK_HEADER_SIZE, .pos = CHUNK_SYNC_SIZE };
	ret->type = cursor_u32(&cur);
	ret->segment = cursor_u32(&cur);
	ret->sequence = cursor_u32(&cur);
	ret->stored_size = cursor_u32(&cur);
	ret->raw_size = cursor_u32(&cur);
	ret->first_time = cursor_u64(&cur);
	ret->last_time = cursor_u64(&cur);
	ret->lost = cursor_u64(&cur);
	ret->value = cursor_u64(&cur);
	uint32_t checksum = header_checksum(in, cur.pos);
	return cursor_u32(&cur) == checksum && ret->stored_size <= CHUNK_SIZE_LIMIT &&
	       ret->raw_size <= CHUNK_SIZE_LIMIT && ret->first_time <= ret->last_time &&
	       ret->last_time <= INT64_MAX;
}

static struct tracer_error *compress_part(ZSTD_CCtx *zstd, struct bytes part,
					  ZSTD_EndDirective directive, struct buf *out)
{
	ZSTD_inBuffer in = { part.data, part.size, 0 };
	size_t pending;
	do {
		if (!buf_reserve(out, ZSTD_CStreamOutSize()))
			return tracer_error_nomem();
		ZSTD_outBuffer room = { out->data, out->capacity, out->size };
		pending = ZSTD_compressStream2(zstd, &room, &in, directive);
		if (ZSTD_isError(pending))
			return tracer_error_create(-EIO, "compress: %s",
						   ZSTD_getErrorName(pending));
		out->size = room.pos;
	} while (in.pos < in.size || (pending && directive != ZSTD_e_continue));
	return NULL;
}

struct tracer_error *chunk_compress(ZSTD_CCtx *zstd, struct chunk_header *header,
				    const struct bytes *parts, size_t part_count, struct buf *out)
{
	size_t raw_size = 0;
	for (size_t i = 0; i < part_count; i++)
		raw_size += parts[i].size;
	out->size = 0;
	if (!buf_reserve(out, CHUNK_HEADER_SIZE))
		return tracer_error_nomem();
	out->size = CHUNK_HEADER_SIZE;

	if (raw_size) {
		ZSTD_CCtx_reset(zstd, ZSTD_reset_session_only);
		ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
		ZSTD_CCtx_setPledgedSrcSize(zstd, raw_size);
		for (size_t i = 0; i + 1 < part_count; i++) {
			bool apart = MAX(parts[i].size, parts[i + 1].size) >= OWN_BLOCK_SIZE;
			TRY(compress_part(zstd, parts[i], apart ? ZSTD_e_flush : ZSTD_e_continue,
					  out));
		}
		TRY(compress_part(zstd, parts[part_count - 1], ZSTD_e_end, out));
	}
	if (MAX(raw_size, out->size) > CHUNK_SIZE_LIMIT)
		return tracer_error_create(-EFBIG, "a chunk of %zu bytes is too large", raw_size);
	header->raw_size = (uint32_t)raw_size;
	header->stored_size = (uint32_t)(out->size - CHUNK_HEADER_SIZE);
	chunk_header_pack(header, out->data);
	return NULL;
}
