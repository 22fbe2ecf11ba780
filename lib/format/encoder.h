/*
 * Turns events into chunks. The caller's thread fills columns; a thread of the encoder's own names
 * new frames, compresses and calls the sink, so that slow names or a slow disk do not stall it.
 *
 * Ids of strings, frames and stacks hold until the next encoder_begin_segment(); 0 means none. The
 * per-event functions return no error: the first failure sticks, and encoder_error() reports it.
 */
#pragma once

#include "format/chunk.h"
#include "format/event.h"
#include "format/object.h"

#define EVENT_BYTES_LIMIT (4u << 20) /* Of the TEXT and DATA fields of one event, together. */

struct encoder;

/* Borrows both, which the encoder's thread calls. namer may be NULL. */
struct tracer_error *encoder_create(struct sink *sink, struct namer *namer, struct encoder **ret);
/* Drops whatever encoder_sync() has not seen out. Accepts NULL. */
void encoder_destroy(struct encoder *encoder);

/* Sets a fact that every later segment opens with. */
void encoder_set_info(struct encoder *encoder, const char *key, const char *value);

/* Starts a segment, the first included. The caller then adds its checkpoint. */
void encoder_begin_segment(struct encoder *encoder, uint64_t time);
/* Whether the segment has reached size_limit compressed bytes, or a limit on what it defines. */
bool encoder_segment_full(const struct encoder *encoder, uint64_t size_limit);

uint32_t encoder_string(struct encoder *encoder, struct bytes string);
/* object is NULL where nothing is known to be mapped, and for FRAME_TRUNCATED. */
uint32_t encoder_frame(struct encoder *encoder, struct object *object, struct frame_key key);
/* The stack that has frame as its innermost, called from the stack `callers`. */
uint32_t encoder_stack(struct encoder *encoder, uint32_t callers, uint32_t frame);
/* The id in this segment of a stack of the previous one. Call it while adding the checkpoint. */
uint32_t encoder_carry_stack(struct encoder *encoder, uint32_t old_stack);

/* An event older than the last one gets that one's time, and EVENT_LATE. */
void encoder_add(struct encoder *encoder, const struct tracer_event *event);

/*
 * Stores bytes once for the whole file, such as an object's code; reader_attachment() gets them
 * back. key is a nonzero hash of what they are.
 */
void encoder_attach(struct encoder *encoder, uint64_t key, struct bytes data);

/* Hands over what has been added; the trace then covers everything up to time. */
void encoder_flush(struct encoder *encoder, uint64_t time);
/* Calls fn on the encoder's thread once the sink has every chunk handed over so far. */
void encoder_call(struct encoder *encoder, void (*fn)(void *arg), void *arg);
/* Waits until the sink has everything handed over, then is encoder_error(). */
struct tracer_error *encoder_sync(struct encoder *encoder);
/* The first failure, of either thread, or NULL. */
struct tracer_error *encoder_error(struct encoder *encoder);

struct encoder_totals {
	uint64_t events, lost, bytes;
};

struct encoder_totals encoder_totals(const struct encoder *encoder);
