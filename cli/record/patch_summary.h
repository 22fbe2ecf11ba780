#pragma once

#include "patch/patcher.h"

/* Tells the user which functions keep their uprobes, and why. */
void patch_summary_say(const struct patcher *patcher);
