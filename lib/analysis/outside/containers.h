#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* The containers that the selected processes were in. */
struct tracer_error *containers_list(struct tracer_reader *reader, struct rows *rows);
