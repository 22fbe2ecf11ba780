#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* The rows of profile_graph() in Graphviz's language. */
void dot_put(const struct tracer_reader *reader, const struct rows *rows, struct buf *out);
