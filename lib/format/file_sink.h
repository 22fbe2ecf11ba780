/* Writes chunks to a descriptor as a trace file, without seeking. */
#pragma once

#include "format/chunk.h"

struct file_sink {
	struct sink sink;
	int fd;
	uint64_t size;
	struct chunk_header last; /* Of the last chunk of a segment. */
	struct buf index;
};

/* Borrows fd. Nothing is written before the first chunk, which must open a segment. */
void file_sink_init(struct file_sink *file, int fd);
/* Writes the index and the end mark, without which the file reads as unfinished. */
struct tracer_error *file_sink_finish(struct file_sink *file);
void file_sink_deinit(struct file_sink *file);
