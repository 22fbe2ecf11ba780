/* The time and bytes of system calls, by the file or socket that they were about. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

struct tracer_error *files_analyse(struct tracer_reader *reader, struct rows *rows);
