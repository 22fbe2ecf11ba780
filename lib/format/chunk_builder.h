/* The encoder's thread: names frames, compresses chunks and gives them to the sink, in order. */
#pragma once

#include "format/columns.h"
#include "format/object.h"

struct new_frame {
	struct object *object; /* A reference, or NULL. */
	uint32_t object_id;    /* First appearances count up from 1; 0 for NULL. */
	struct frame_key key;
};

struct job {
	struct job *next;
	/* A chunk, unless the type is 0. The builder numbers those that belong to a segment. */
	struct chunk_header header;
	struct payload payload;
	VEC(struct new_frame) frames; /* To define before the chunk. */
	void (*call)(void *arg);      /* To run after it. */
	void *arg;
};

void job_deinit(struct job *job);

struct chunk_builder;

struct tracer_error *chunk_builder_create(struct sink *sink, struct namer *namer,
					  struct chunk_builder **ret);
void chunk_builder_destroy(struct chunk_builder *builder); /* Accepts NULL. */

/* Takes over what the job holds, and leaves it empty. Waits while too much is queued. */
void chunk_builder_submit(struct chunk_builder *builder, struct job *job);
void chunk_builder_wait(struct chunk_builder *builder);
/* Keeps the first error, after which chunks are dropped. Consumes err. */
void chunk_builder_fail(struct chunk_builder *builder, struct tracer_error *err);
/* A copy of that error, or NULL. */
struct tracer_error *chunk_builder_error(struct chunk_builder *builder);
uint64_t chunk_builder_bytes(struct chunk_builder *builder);
/* Those of the newest segment, with an estimate for the chunks that still wait. */
uint64_t chunk_builder_segment_bytes(struct chunk_builder *builder);
