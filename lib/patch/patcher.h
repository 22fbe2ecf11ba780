/*
 * Patches the functions that a recording chooses, in one process after another. A function is
 * either patched whole or left as its file has it, and the collector gives uprobes to the latter.
 */
#pragma once

#include "patch/plan.h"
#include "patch/session.h"

/* What has become of a chosen function: the worst, if processes differ. */
struct patch_outcome {
	enum patch_refusal refusal;
	bool is_met;
	bool is_untraced; /* Another recording's patches keep its uprobes out. */
};

struct planned_file {
	struct patch_plan plan;
	struct patch_outcome *outcomes; /* One for each function. */
};

/* Starts zeroed, but for `files` and the selector's patterns. */
struct patcher {
	const struct hook_files *files;
	struct call_selector selector;
	struct map planned;    /* By the file's key. */
	bool expects_handlers; /* Of faults, in a program that has yet to install them. */
	uint64_t longest_pause_ns;
};

/* NULL if the mapping is not of code that the patterns cover, or it cannot be read. */
struct planned_file *patcher_plan(struct patcher *patcher, struct inject *inject,
				  const struct inject_mapping *mapping, bool even_if_uncovered);
/* An error says why some or all of the process's functions keep their uprobes. */
struct tracer_error *patcher_attach(struct patcher *patcher, struct inject *inject);
void patcher_deinit(struct patcher *patcher);

/*
 * Takes the recording out of a process, with the patches that no other one listens to. With
 * is_held, a debugger has stopped every thread already.
 */
struct tracer_error *patches_detach(struct inject *inject, const struct hook_files *files,
				    bool is_held);
