#pragma once

#include "query/rows.h"
#include "reader/reader.h"

enum syscall_choice {
	SYSCALLS_ALL,
	SYSCALLS_BUT_SLEEPERS, /* Not those that were in progress from the start to the end. */
};

/* A row for each system call's name, the most time first. */
struct tracer_error *syscall_totals(struct tracer_reader *reader, enum syscall_choice choice,
				    struct rows *rows);
