/* What a perf.data file says about itself: its events, its machine and its build ids. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/intern.h"
#include "base/map.h"
#include "format/object.h"
#include "perfdata/abi.h"

#define PERF_EVENT_NAME_SIZE 256

struct perf_source {
	struct perf_event_attr attr; /* Cut or padded with zeros to the size that we know. */
	char name[PERF_EVENT_NAME_SIZE];
};

struct perf_build_id {
	uint32_t size;
	unsigned char bytes[PERF_BUILD_ID_SIZE];
};

/* A zeroed one is empty. */
struct perf_meta {
	VEC(struct perf_source *) events;
	struct map events_by_id;
	char *strings[PERF_FEATURE_CMDLINE + 1]; /* The features that are text; NULL if absent. */
	uint32_t cpu_count;
	struct intern paths;
	VEC(struct perf_build_id) build_ids; /* By the path's id. */
};

void perf_meta_deinit(struct perf_meta *meta);

/* attr is of any size; ids is an array of 64-bit numbers. */
struct tracer_error *perf_meta_add_event(struct perf_meta *meta, struct bytes attr,
					 struct bytes ids);
/* These three take what they can from damaged bytes, and fail only for lack of memory. */
struct tracer_error *perf_meta_add_feature(struct perf_meta *meta, uint64_t feature,
					   struct bytes bytes);
struct tracer_error *perf_meta_add_build_id(struct perf_meta *meta, uint16_t misc,
					    struct bytes body);
void perf_meta_update_event(struct perf_meta *meta, struct bytes body);

/* Empty if the file has none for the path. */
struct bytes perf_meta_build_id(const struct perf_meta *meta, struct bytes path);

/* The text of a field that is padded with NULs. */
static inline struct bytes perf_text(struct bytes field)
{
	return (struct bytes){ field.data, strnlen((const char *)field.data, field.size) };
}
