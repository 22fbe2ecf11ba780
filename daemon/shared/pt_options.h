/* What PT's source and its writer module both need to know of a recording. */
#pragma once

#include "shared/recording.h"

/*
 * The channel between them. The source sends "kernel_code" with a descriptor before it starts, and
 * answers each "snapshot" with one of its own once the bytes are in the queue.
 */
#define PT_CHANNEL "pt"

static inline bool pt_traces(const struct recording *recording, const char *level)
{
	const char *chosen = recording_string(recording, "pt_level") ?: "user";
	return !strcmp(chosen, level) || !strcmp(chosen, "both");
}
