/* A Go program. Its names, lines and frame sizes are in its file; see symbols/go_table.h. */
#pragma once

#include "runtimes/generated_code.h"
#include "wire/go_records.h"

/* The functions at which a stack goes on somewhere else. */
enum go_switch {
	GO_SYSTEMSTACK,
	GO_SWITCH_MARK, /* Where a goroutine that has left its stack seems to stand. */
	GO_MORESTACK,
	GO_CALL_C,
	GO_CALLBACK,
	GO_SCHEDULE,
	GO_SIGNAL,
	GO_SWITCH_COUNT,
};

/* Offsets in g and m that have changed over the versions. */
struct go_layout {
	unsigned first_minor;
	uint32_t g_id, g_syscall_sp, m_current;
};

struct go {
	const struct go_layout *layout;
	struct go_plan plan;
	struct {
		uint64_t start, size;
	} switches[GO_SWITCH_COUNT];
	/* Found when the goroutines are first listed. */
	uint64_t all_goroutines, wait_reasons;
};

/* goroutines.c */
void go_list_tasks(struct runtime_process *process, void *state, struct runtime_tasks *tasks);
