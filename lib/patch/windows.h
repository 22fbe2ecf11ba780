/* Chooses the instructions of a function that make way for its patches. */
#pragma once

#include "base/error.h"
#include "patch/function.h"

/*
 * Takes a function with its landings, and fills in its windows and sites or else refuses it.
 * `has_markers` says that a nop in this file may be the place of a USDT probe.
 */
struct tracer_error *windows_choose(struct patch_function *function, bool has_markers);
