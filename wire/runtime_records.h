/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What BPF is told about a process's language runtime, and what it sends back. */
#pragma once

#include "wire/stack_records.h"

/* These reach the disk: never reuse one. */
enum runtime_id {
	RUNTIME_NATIVE,
	RUNTIME_GO,
	RUNTIME_PYTHON,
	RUNTIME_JVM,
	RUNTIME_V8,
	RUNTIME_RUBY,
	RUNTIME_PHP,
	RUNTIME_COUNT,
};

#define RUNTIME_PLAN_SIZE 1016
#define RUNTIME_PLAN_LIMIT 16384 /* Processes that have one. */

/* What to copy from one process. The runtime's two halves agree on the data. */
struct runtime_plan {
	__u32 runtime, unused;
	__u64 data[RUNTIME_PLAN_SIZE / 8];
};

enum {
	RAW_RUNTIME_NOTE = RAW_RUNTIME_FIRST,
};

/* A RAW_STACK_RUNTIME is part of a capture; a RAW_RUNTIME_NOTE stands alone. */
struct raw_runtime {
	struct record header;
	__u64 runtime;
	__u8 payload[];
};
