/*
 * Keeps uprobes off the code that Tracer has patched. The kernel would put its breakpoint into the
 * patch's jump, and the program would crash.
 */
#pragma once

#include "shared/probe_plan.h"
#include "sys/procfs.h"

/* Whether Tracer has mapped anything into the process, without which it has no patches. */
bool process_may_be_patched(uint32_t pid);
/* Keeps patchers out of the process until the descriptor is closed. -1 if that cannot be done. */
int patchers_exclude(uint32_t pid);
/* Sets changed[i] for each site that is patched in the process, and leaves the others. */
void changed_sites_find(int file_fd, const probe_plan *sites, uint32_t pid, bool *changed);
