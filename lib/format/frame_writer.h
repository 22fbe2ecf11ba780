/* Asks for the names of a segment's frames, and encodes both as FRAMES chunks. */
#pragma once

#include "base/intern.h"
#include "format/chunk_builder.h"

struct row_span {
	size_t start, size;
};

/* Definitions that wait for a chunk. Their ids follow on from `written`. */
struct pending_rows {
	struct buf data;
	VEC(struct row_span) rows;
	size_t next;
	uint32_t written;
};

/* A zeroed one is at the start of a segment, where frame_writer_deinit() returns it. */
struct frame_writer {
	struct intern name_ids;
	size_t name_bytes;
	uint32_t object_count;
	struct pending_rows names, objects, frames;
	bool failed;
};

struct tracer_error *frame_writer_add(struct frame_writer *writer, struct namer *namer,
				      const struct new_frame *frames, size_t count);
/* Fills in one chunk's payload; false once all is out, as it must be before the next add. */
bool frame_writer_next(struct frame_writer *writer, struct payload *payload);
void frame_writer_deinit(struct frame_writer *writer);
