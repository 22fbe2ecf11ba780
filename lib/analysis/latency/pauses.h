/* The times that a garbage collector stopped a whole process. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* The longest first. */
struct tracer_error *pauses_list(struct tracer_reader *reader, struct rows *rows);
