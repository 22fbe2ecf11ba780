/* One run of `tracectl record`. */
#pragma once

#include "base/vec.h"
#include "common/output.h"
#include "record/child.h"
#include "record/plugin.h"

struct plugin_use {
	const struct record_plugin *plugin;
	void *state;
	bool active;
};

struct run {
	struct record_session session;
	VEC(struct plugin_use) plugins;
	struct output output; /* Its path is NULL for a ring without one. */
	struct child child;
	char *found_program;
	uint64_t processes; /* How many the recording began with. */

	sigset_t original_mask;
	int signal_fd;
	bool started, stopping, ended, failed;
	uint64_t stop_time; /* When to stop waiting for a command that was told to end; or 0. */
	uint64_t stopping_since;
};

/* Blocks the signals that end a recording or go to the command, until run_follow() takes them. */
struct tracer_error *run_catch_signals(struct run *run);
/* Follows the recording, whose request has been sent, and the command. Gives the exit status. */
int run_follow(struct run *run);
