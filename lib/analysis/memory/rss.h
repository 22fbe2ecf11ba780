/* Where each process's resident memory is, and where it grew. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* A row for each part of each process. The process that grew most comes first. */
struct tracer_error *rss_by_part(struct tracer_reader *reader, struct rows *rows);
