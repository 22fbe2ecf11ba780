#include "format/file_sink.h"

#include <zstd.h>

#include "base/io.h"
#include "base/util.h"

/* Past this the file goes without an index, which is never needed. */
#define INDEX_SIZE_LIMIT (CHUNK_SIZE_LIMIT / 2)

DEFINE_GUARD(ZSTD_CCtx, ZSTD_freeCCtx)

static struct tracer_error *file_put(struct file_sink *file, struct bytes bytes)
{
	int errnum = write_all(file->fd, bytes.data, bytes.size);
	if (errnum)
		return tracer_error_create(errnum, "write the trace");
	file->size += bytes.size;
	return NULL;
}

static struct tracer_error *file_write(struct sink *sink, const struct chunk *chunk)
{
	struct file_sink *file = (struct file_sink *)sink;
	const struct chunk_header *header = &chunk->header;
	if (!file->size) {
		unsigned char start[TRACE_HEADER_SIZE];
		trace_header_pack(start);
		TRY(file_put(file, (struct bytes){ start, sizeof(start) }));
	}
	bool attachment = header->type == CHUNK_ATTACHMENT;
	if ((attachment || header->type == CHUNK_SEGMENT) && file->index.size < INDEX_SIZE_LIMIT) {
		buf_put_varint(&file->index, header->type);
		buf_put_varint(&file->index, file->size);
		buf_put_varint(&file->index, attachment ? header->value : header->first_time);
	}
	if (!attachment)
		file->last = *header;
	return file_put(file, chunk->data);
}

void file_sink_init(struct file_sink *file, int fd)
{
	*file = (struct file_sink){ .sink.write = file_write, .fd = fd };
}

struct tracer_error *file_sink_finish(struct file_sink *file)
{
	scoped(ZSTD_freeCCtx_pointee) ZSTD_CCtx *zstd = ZSTD_createCCtx();
	scoped(buf_deinit) struct buf out = { 0 };
	if (!zstd || file->index.failed)
		return tracer_error_nomem();

	struct chunk_header header = file->last;
	header.first_time = header.last_time;
	header.value = 0;
	if (file->index.size < INDEX_SIZE_LIMIT) {
		struct bytes index = buf_bytes(&file->index);
		uint64_t offset = file->size;
		header.type = CHUNK_INDEX;
		header.sequence++;
		TRY(chunk_compress(zstd, &header, &index, 1, &out));
		TRY(file_put(file, buf_bytes(&out)));
		header.value = offset;
	}
	header.type = CHUNK_END;
	header.sequence++;
	TRY(chunk_compress(zstd, &header, NULL, 0, &out));
	return file_put(file, buf_bytes(&out));
}

void file_sink_deinit(struct file_sink *file)
{
	buf_deinit(&file->index);
}
