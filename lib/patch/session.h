/* The hook in a process, and a recording's place among those that it writes to. */
#pragma once

#include "inject/inject.h"
#include "wire/call_hook.h"

/* What a recording gives every process. */
struct hook_files {
	uint64_t id;
	int ring, trap, code;
};

#define HOOK_FILES_INIT                            \
	{                                          \
		.ring = -1, .trap = -1, .code = -1 \
	}

/* Hooks write nothing to the ring until hook_files_open(). */
struct tracer_error *hook_files_create(struct hook_files *files);
void hook_files_open(const struct hook_files *files);
/* Stops the hooks, and takes the ring's memory back from the processes that keep it mapped. */
void hook_files_retire(const struct hook_files *files);
void hook_files_deinit(struct hook_files *files);

struct hook {
	uint64_t base, entry; /* 0 if the process has no hook. */
	struct hook_session sessions[HOOK_SESSION_LIMIT];
	unsigned live; /* A bit for each session whose recording goes on. */
	unsigned own;  /* The bit of the one that has the files' id, or 0. */
};

struct tracer_error *hook_find(struct inject *inject, const struct hook_files *files,
			       struct hook *ret);
/*
 * In a pause: loads the hook if need be, and begins a session. A thread that its C library has yet
 * to set up cannot show where that keeps its id; then the place is `tid_offset`, if not 0.
 */
struct tracer_error *hook_join(struct inject *inject, const struct hook_files *files,
			       uint32_t tid_offset, struct hook *hook);
