#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* The goroutines and coroutines of each process as they were last listed, by state and stack. */
struct tracer_error *tasks_by_stack(struct tracer_reader *reader, struct rows *rows);
