/* A Go program. Its names, lines and frame sizes are in its file; see symbols/go_table.h. */
#pragma once

#include "runtimes/generated_code.h"
#include "wire/go_records.h"

#define GO_STACK_LIMIT MIB /* How much of a stack is read from memory. */

/* The functions at which a stack goes on somewhere else. */
enum go_switch {
	GO_SYSTEMSTACK,
	GO_SWITCH_MARK, /* Where a goroutine that has left its stack seems to stand. */
	GO_MORESTACK,
	GO_CALL_C,
	GO_CALLBACK,
	GO_SCHEDULE,
	GO_SIGNAL_RETURN,
	GO_SWITCH_COUNT,
};

/* Offsets in g and m that have changed over the versions. */
struct go_layout {
	unsigned first_minor;
	uint32_t g_link, g_id, g_syscall_sp, m_current;
};

/* Where the runtime has its memory profile. An address is 0 if it is not known. */
struct go_profile {
	uint64_t list, rate;
	uint64_t newest; /* The list's first bucket when it was last read. */
	bool located, absent, switched_on;
};

struct go {
	struct go_profile profile;
	const struct go_layout *layout; /* NULL if the version is not known. */
	struct go_plan plan;
	struct {
		uint64_t start, size;
	} switches[GO_SWITCH_COUNT];
	uint64_t tls_function;
	bool has_c;
	/* Found when the goroutines are first listed. */
	uint64_t all_goroutines, wait_reasons, failed_searches;
};

/* goroutines.c */
void go_list_tasks(struct runtime_process *process, void *state, struct runtime_tasks *tasks);

/* heap_profile.c */
bool go_list_heap(struct runtime_process *process, void *state, runtime_heap_fn *fn, void *arg);
void go_detach(struct runtime_process *process, void *state);

/* sleeper.c */
/* Adds all frames of a thread that was captured from outside. False, with none, if it has run. */
bool go_unwind_sleeper(struct runtime_process *process, const struct go *go,
		       const struct runtime_capture *capture, struct runtime_stack *stack);
