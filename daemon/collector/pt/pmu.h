/* What the intel_pt PMU offers, as sysfs tells, and the configuration that suits it. */
#pragma once

#include "base/error.h"
#include "format/event.h"

struct pt_pmu {
	uint32_t type;
	uint64_t config;	      /* For perf_event_attr. */
	uint32_t filter_count;	      /* Address ranges that the CPU can filter by. */
	struct event_pt_config facts; /* All but flags and filter. */
};

/* dense_sync asks for a PSB as often as possible, so that a short run of bytes holds one. */
struct tracer_error *pt_pmu_discover(bool dense_sync, struct pt_pmu *ret);
