/*
 * Keeps a source's uprobes in every file that its targets map, across fork, exec and dlopen. The
 * source forwards its hooks to the functions here, and a writer module of the same name says where
 * the probes go (shared/probe_plan.h). Opening, asking and attaching happen off the draining
 * thread.
 *
 * Probes are bound to one process at a time, so that no other meets a breakpoint. A new process or
 * library therefore runs unprobed until its record has been drained, a few milliseconds later. Two
 * things close that gap. Files that the request carries as descriptors under the source's name are
 * probed in the first targets before those map them. And a file can be probed in all processes,
 * at the price of a trap in those that are not targets.
 *
 * A file that is written over in place gets new probes within a round. A process that runs the new
 * code sooner than that can still meet the old ones.
 */
#pragma once

#include "collector/collector.h"
#include "shared/probe_plan.h"

struct bpf_program;
struct probes;

struct probe_spec {
	const char *name; /* Of the channel, and in messages. */
	/* SEC("uprobe") programs, attached in this order. They must check for targets themselves.
	 */
	struct {
		struct bpf_program *program;
		bool on_return;
	} programs[PROBE_PROGRAM_LIMIT];
	bool strict; /* A failure before the start fails the recording; else it is a warning. */
};

/* In prepare. Marks the programs for loading. */
struct tracer_error *probes_create(struct collector *collector, const struct probe_spec *spec,
				   struct probes **ret);
/*
 * Optional, in start: probes the file in every process, present or future, as a recording of the
 * whole system or of a cgroup does with all files. Borrows fd.
 */
struct tracer_error *probes_attach_everywhere(struct probes *probes, int fd);
/* In observe. */
void probes_observe(struct probes *probes, const struct tracer_event *event);
/* In attached. Waits until all that has been observed is probed. */
struct tracer_error *probes_settle(struct probes *probes);
/* How many probes have been attached so far. */
size_t probes_count(const struct probes *probes);
/* Whether a new process or library has run for a moment without its probes. */
bool probes_came_late(const struct probes *probes);
/* In drain. Passes failures on as warnings, and has the files checked for changes. */
void probes_drain(struct probes *probes);
/* In deinit: detaches, which can be slow. Accepts NULL. */
void probes_destroy(struct probes *probes);
