/* What the daemon hands to a recording, and what collector and writer both know of it. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "control/request.h"

struct credentials {
	uid_t uid;
	gid_t gid;
	VEC(gid_t) groups;
};

struct recording {
	/* The client's "record" message; sources find their descriptors in it. */
	struct message request;
	json_t *options; /* Borrowed from request. */
	struct credentials client;
	/*
	 * The client is not root: no kernel or physical addresses, tracepoint fields or strangers'
	 * ids may reach it, and a task whose credentials change is dropped.
	 */
	bool restricted;

	/* The targets, already checked, as the daemon's pid namespace numbers them. */
	VEC(uint32_t) pids;
	VEC(uint32_t) tids;
	/* Processes below the pids, taken and left out. Only the collector knows these. */
	VEC(uint32_t) descendants;
	VEC(uint32_t) excluded;
	bool all;
	int cgroup_fd; /* Or -1. */

	/*
	 * To the daemon. The collector sends "started", "progress" twice a second, "warning", and
	 * at last "finished" or "error". It takes "stop"; if the socket closes, it leaves the file
	 * unfinished. Any other message goes to the writer's modules, and their replies come back.
	 */
	int control_fd;
};

/* Runs the recording in this process, a fresh child of the daemon. Returns its exit status. */
int collector_main(struct recording *recording);

/* An option of the request, which has been checked. If absent: its row's default, NULL, false. */
uint64_t recording_number(const struct recording *recording, const char *key);
const char *recording_string(const struct recording *recording, const char *key);
bool recording_flag(const struct recording *recording, const char *key);
/* Whether the "events" option lists this name. */
bool recording_wants(const struct recording *recording, const char *event);
/* The row of the index'th of them, or NULL after the last. */
const struct source_spec *recording_source(const struct recording *recording, size_t index);

#define recording_for_each_source(recording, spec)                                   \
	for (size_t spec##_index = 0, spec##_once = 1; spec##_once; spec##_once = 0) \
		for (const struct source_spec *spec;                                 \
		     (spec = recording_source(recording, spec##_index++));)

/* Warns the client before there is a collector. */
struct tracer_error *recording_warn(const struct recording *recording, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));
