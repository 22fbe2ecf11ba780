#pragma once

#include "query/rows.h"
#include "reader/reader.h"

enum maps_order {
	MAPS_BY_PID,
	MAPS_BY_FAULTS,
	MAPS_BY_SIZE,
};

/* A row for each mapping that a process ended with or took a page fault in, by address. */
struct tracer_error *maps_with_faults(struct tracer_reader *reader, enum maps_order order,
				      struct rows *rows);
