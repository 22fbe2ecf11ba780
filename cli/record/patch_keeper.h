/* The keeper of a recording's patches; see keeper.h. */
#pragma once

#include "patch/session.h"
#include "record/keeper.h"

struct patch_keeper {
	struct keeper keeper;
	struct hook_files files;
	int gate;
	pid_t pid;
	int busy; /* A pipe to it, for as long as patches are going in. */
};

/* After keeper_prepare(). The recording has ended when `gate` is hung up. */
struct tracer_error *patch_keeper_start(struct patch_keeper *keeper, const struct hook_files *files,
					int gate);
/* Whether it took every patch out. */
bool patch_keeper_wait(struct patch_keeper *keeper);
/* Call it before a process is patched. */
void patch_keeper_tell(const struct patch_keeper *keeper, uint32_t pid);
/* Call it after the last one. */
void patch_keeper_release(struct patch_keeper *keeper);
