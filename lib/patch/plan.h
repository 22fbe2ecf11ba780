/* Which of the functions that --call chooses in a file can be patched, and how. */
#pragma once

#include "patch/function.h"
#include "probes/selector.h"

/* A zeroed one is empty. */
struct patch_plan {
	uint64_t file_key;
	bool is_for_glibc;
	bool runs_programs; /* It imports exec, or a function that calls that. */
	bool may_handle_signals;
	patch_functions functions; /* In order of address. */
	struct buf storage;	   /* Of their code and names, if those are not the image's. */
};

/* Tells files apart, by whichever path and descriptor they were opened. */
uint64_t patch_file_key(int fd);

/* Takes a plan that has only its key. It then borrows from the selector and the image. */
struct tracer_error *patch_plan_make(struct patch_plan *plan, struct call_selector *selector,
				     struct image *image, const char *path);
void patch_plan_deinit(struct patch_plan *plan);

/* Completes "it keeps its uprobes because". */
const char *patch_refusal_text(enum patch_refusal refusal);
