/* What `record` is to record. */
#pragma once

#include "record/plugin.h"

/* There must be one kind of target. Every error is bad usage. */
struct tracer_error *targets_check(const struct record_session *session);
/* Adds their descriptors to the request, and a description to the options as "target". */
struct tracer_error *targets_add(struct record_session *session);
/* Before the plugins look at the running targets: drops those that have ended. */
struct tracer_error *targets_prepare(struct record_session *session);

/*
 * Calls fn once for each running process that the options name or include, but for `except`. A
 * parent comes before its children are listed, so a child that is missed is born with fn's changes.
 */
typedef struct tracer_error *target_fn(void *arg, uint32_t pid);
struct tracer_error *targets_for_each(const json_t *options, uint32_t except, target_fn *fn,
				      void *arg);
