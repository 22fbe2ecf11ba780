/* The PT part of an export. */
#pragma once

#include "base/map.h"
#include "perfdata/writer.h"

#define EXPORT_PT_PMU_TYPE 1000 /* Any number that no other event of the file has. */

/* A zeroed one has no PT. */
struct export_pt {
	bool present;
	struct event_pt_config config;
	/* perf has one rate for a whole file, so it gets the first, and times are moved to fit. */
	struct event_pt_clock first_clock, clock;
	struct map streams;
	char cpu_id[80];
};

/* Takes the pt_config and pt_clock events, in both passes. */
void export_pt_observe(struct export_pt *pt, const struct tracer_event *event);
/* Writes the records that come first. */
void export_pt_begin(struct export_pt *pt, struct perf_writer *writer);
/* The file's time for an event of the trace, with or without PT. */
uint64_t export_pt_time(const struct export_pt *pt, const struct tracer_event *event);
struct tracer_error *export_pt_data(struct export_pt *pt, struct perf_writer *writer,
				    const struct tracer_event *event);
void export_pt_finish(struct export_pt *pt, struct perf_writer *writer);
void export_pt_deinit(struct export_pt *pt);
