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
	/* A chunk, unless the type is 0. The sealer numbers those that belong to a segment. */
	struct chunk_header header;
	struct payload payload;
	VEC(struct new_frame) frames; /* To define before the chunk. */
	void (*call)(void *arg);      /* To run after it. */
	void *arg;
};

void job_deinit(struct job *job);

struct sealer;

struct tracer_error *sealer_create(struct sink *sink, struct namer *namer, struct sealer **ret);
void sealer_destroy(struct sealer *sealer); /* Accepts NULL. */

/* Takes over what the job holds, and leaves it empty. Waits while too much is queued. */
void sealer_submit(struct sealer *sealer, struct job *job);
void sealer_wait(struct sealer *sealer);
/* Keeps the first error, after which chunks are dropped. Consumes err. */
void sealer_fail(struct sealer *sealer, struct tracer_error *err);
/* A copy of that error, or NULL. */
struct tracer_error *sealer_error(struct sealer *sealer);
uint64_t sealer_bytes(struct sealer *sealer);
/* Those of the newest segment, with an estimate for the chunks that still wait. */
uint64_t sealer_segment_bytes(struct sealer *sealer);
