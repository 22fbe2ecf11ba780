/* Each thread's longest stretches between two waits for work. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

#define STALLS_PER_THREAD 20

/* Keeps the per_thread longest of each thread among those that overlap the window. */
struct tracer_error *stalls_analyse(struct tracer_reader *reader, size_t per_thread,
				    struct rows *rows);
