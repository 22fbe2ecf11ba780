#pragma once

#include "analysis/rows.h"
#include "reader/reader.h"

/* A row for each system call's name, the most time first. */
struct tracer_error *syscall_totals(struct tracer_reader *reader, struct rows *rows);
