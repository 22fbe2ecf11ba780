/* Blocked time by what was waited for, whatever the thread and the waker. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* Waiting for work comes last. */
struct tracer_error *waits_by_cause(struct tracer_reader *reader, struct rows *rows);
