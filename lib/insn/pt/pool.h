/* Decodes jobs on every CPU, a bounded number ahead of the thread that takes them in order. */
#pragma once

#include "insn/pt/decoder.h"

struct pt_pool;

/* Each thread gets a copy of the model, which is not yet initialized. jobs is borrowed. */
struct tracer_error *pt_pool_create(const struct pt_decoder *model, const struct pt_job *jobs,
				    size_t count, struct pt_pool **ret);
void pt_pool_destroy(struct pt_pool *pool); /* Accepts NULL. */

/* Waits for the next job's output, which is then the caller's. */
struct tracer_error *pt_pool_take(struct pt_pool *pool, struct pt_output *ret);
/* In place of pt_output_deinit(): a later job gets its memory. */
void pt_pool_recycle(struct pt_pool *pool, struct pt_output *output);
/* After the last job: passes on what the threads have counted. */
void pt_pool_report(struct pt_pool *pool);
