/*
 * Keeps a source's uprobes in every file that its targets map, across fork, exec and dlopen. The
 * source forwards its hooks to the functions here, and a writer module of the same name says where
 * the probes go (shared/probe_plan.h). Opening, asking and attaching happen off the draining
 * thread.
 *
 * Only targets meet a breakpoint, and a child is born with its parent's. But a file that no target
 * has mapped before runs unprobed until its record has been drained, a few milliseconds later,
 * unless the request carries it as a descriptor under the source's name.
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
	/* Whether a process is to get none of the probes. Called on any thread; may be NULL. */
	bool (*skips)(void *arg, uint32_t pid);
	void *arg;
	/* A socket, or 0. The probes go in when a byte comes, and one is then sent back. */
	int gate;
};

/* In prepare. Marks the programs for loading. Call probes_destroy() even if it fails. */
struct tracer_error *probes_create(struct collector *collector, const struct probe_spec *spec,
				   struct probes **ret);
/* In start. */
void probes_start(struct probes *probes);
/* In observe. */
void probes_observe(struct probes *probes, const struct tracer_event *event);
/* In attached. Waits until all that has been observed is probed. */
struct tracer_error *probes_settle(struct probes *probes);
/* Whether any file so far has had sites. */
bool probes_exist(const struct probes *probes);
/* Whether a file may have run for a moment without its probes. */
bool probes_came_late(const struct probes *probes);
/* In drain. Passes failures on as warnings, and has the files checked for changes. */
void probes_drain(struct probes *probes);
/*
 * From any thread. Takes the probes out of every target, or puts them back, and waits until that is
 * done. Gives the CPU time that it took.
 */
uint64_t probes_switch(struct probes *probes, bool on);
/* Ends any wait for the writer, which may have stalled. No new file is probed after this. */
void probes_hang_up(struct probes *probes);
/* In deinit: detaches, which can be slow. Accepts NULL. */
void probes_destroy(struct probes *probes);
