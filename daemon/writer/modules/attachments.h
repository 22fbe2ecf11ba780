/* A recording stores each attachment once; every snapshot and rotated file needs them again. */
#pragma once

#include "base/vec.h"
#include "format/chunk.h"

struct writer;

/* A zeroed one is empty. The chunks' data neither moves nor goes before attachments_deinit(). */
struct attachments {
	VEC(struct chunk) chunks;
	uint64_t size;
	bool full;
};

/* Copies the chunk; past a limit it warns the user instead. */
struct tracer_error *attachments_keep(struct attachments *kept, struct writer *writer,
				      const struct chunk *chunk);
struct tracer_error *attachments_write(const struct attachments *kept, struct sink *sink);
void attachments_deinit(struct attachments *kept);
