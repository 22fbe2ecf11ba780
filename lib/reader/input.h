/* The chunks of a trace, from a file or a pipe: finds, checks and decompresses them. */
#pragma once

#include "base/vec.h"
#include "format/chunk.h"

/* Where a segment or a piece of an attachment starts. */
struct landmark {
	uint64_t offset;
	uint64_t value; /* The segment's time, or the attachment's key. */
};

struct input {
	int fd;
	bool stream;
	uint64_t size;	   /* Of a file when it was opened: it may be growing. */
	uint64_t position; /* Of the next header. */
	/* Bytes from window_offset on. A stream's cannot be read again once they are dropped. */
	struct buf window;
	uint64_t window_offset;
	struct ZSTD_DCtx_s *zstd;

	/* A file's are complete once it is open; a stream's grow as it is read. */
	VEC(struct landmark) segments, attachments;
	uint64_t start_time, end_time, lost_before, lost;
	bool seen_any, finished, at_end;

	bool damaged;
	uint64_t first_damage; /* An offset. */
};

/* Takes over fd, even on failure, after which the input only needs input_deinit(). */
struct tracer_error *input_init(struct input *input, int fd);
/* A second input of a file, without a second survey. After a failure, as for input_init(). */
struct tracer_error *input_clone(struct input *input, const struct input *origin);
void input_deinit(struct input *input);

struct found_chunk {
	struct chunk_header header;
	uint64_t offset;
};

/* The next intact header whose payload is all there; at the end, its type is 0. */
struct tracer_error *input_next(struct input *input, struct found_chunk *ret);
/* Appends the payload of the chunk just found to out, unless it is not *intact. */
struct tracer_error *input_load(struct input *input, const struct found_chunk *chunk,
				struct buf *out, bool *intact);
void input_mark_damage(struct input *input, uint64_t offset);
