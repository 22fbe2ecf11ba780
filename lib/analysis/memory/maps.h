#pragma once

#include "analysis/rows.h"
#include "reader/reader.h"

/* A row for each mapping that a process ended with or took a page fault in, by address. */
struct tracer_error *maps_with_faults(struct tracer_reader *reader, struct rows *rows);
