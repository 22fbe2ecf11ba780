/*
 * A recording stores each attachment once; every snapshot and rotated file needs them again. They
 * are kept until the last segment that refers to them has gone.
 */
#pragma once

#include "base/vec.h"
#include "format/chunk.h"

struct writer;

/* For the modules that attach, on the writer's thread. */

/* encoder_attach(), unless the recording has that key already. */
void attachment_add(struct writer *writer, uint64_t key, struct bytes data);
/* Says that this segment refers to it. False if it has aged out, and must be added again. */
bool attachment_renew(struct writer *writer, uint64_t key);

/* For the sinks, on the encoder's thread. */

/* Copies the chunk; past a limit it warns the user instead. */
struct tracer_error *attachments_keep(struct writer *writer, const struct chunk *chunk);
/* Forgets those that no segment has referred to since that time. */
void attachments_expire(struct writer *writer, uint64_t time);

/* What was kept at one moment. It shares the data, and may go to another thread. */
struct attachment_list {
	VEC(struct kept_chunk *) chunks;
};

/* list starts zeroed, and needs attachment_list_deinit() even after a failure. */
struct tracer_error *attachment_list_take(struct attachment_list *list, struct writer *writer);
struct tracer_error *attachment_list_write(const struct attachment_list *list, struct sink *sink);
void attachment_list_deinit(struct attachment_list *list);
