/* The processor's own sampling of loads and stores: Intel's PEBS, and AMD's IBS. */
#pragma once

#include "collector/collector.h"

#define PRECISE_EVENT_LIMIT 2

struct precise_event {
	struct perf_event_attr attr;
	const char *listed; /* As in a perf_group_spec. */
};

/* The events that this machine can open, if any. `sampling` gives their rate and what to hide. */
size_t precise_events_find(const struct collector *collector,
			   const struct perf_event_attr *sampling,
			   struct precise_event ret[PRECISE_EVENT_LIMIT]);

/* A perf_group_spec's on_record for them. It sends access events with the ip in `stack`. */
bool precise_record_take(struct collector *collector, void *arg, uint32_t cpu,
			 const struct perf_event_header *header, struct bytes body);
