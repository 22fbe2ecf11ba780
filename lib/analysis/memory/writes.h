/* Who wrote the variables of `record --watch`. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* A row for each variable, thread and stack, the most frequent first. */
struct tracer_error *writes_by_stack(struct tracer_reader *reader, struct rows *rows);
