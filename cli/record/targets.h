/* What `record` is to record. */
#pragma once

#include "record/plugin.h"

/* There must be one kind of target. Every error is bad usage. */
struct tracer_error *targets_check(const struct record_session *session);
/* Adds their descriptors to the request, and a description to the options as "target". */
struct tracer_error *targets_add(struct record_session *session);
/* Before the plugins look at the running targets: drops those that have ended. */
struct tracer_error *targets_prepare(struct record_session *session);
