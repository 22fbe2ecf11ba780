/* What the parts of an import share. */
#pragma once

#include <pthread.h>

#include "format/file_sink.h"
#include "perfdata/import.h"
#include "perfdata/queue.h"
#include "perfdata/sample.h"
#include "unwind/unwinder.h"

#define PROBLEMS_SHOWN 5
#define IMPORT_LOSS_CURE "perf could not keep up; give `perf record` a larger -m or a lower -F"

struct stored_object {
	struct object *object;
	uint64_t key; /* 0 if its code was not found. */
};

struct import_pt {
	bool present;
	uint64_t info[PT_INFO_COUNT];
	struct buf filter;
	struct event_pt_config config;
	struct map streams;
	struct map running;    /* The pid and tid on each CPU. */
	struct map looked_for; /* The addresses of the objects in `stored`. */
	VEC(struct stored_object) stored;
};

struct importer {
	struct perf_queue queue; /* First, so that its callback can cast it. */
	const struct perf_import_options *options;
	struct perf_file *file;
	const struct perf_meta *meta;
	struct file_sink sink;
	struct encoder *encoder; /* NULL until the first record is delivered. */
	struct inspector *names, *inspector;
	struct code_map *code;
	struct unwinder *unwinder;
	struct object *kernel;
	struct model model;
	uint64_t time;
	struct buf heap; /* Of the event that is being built. */
	VEC(struct unwound_frame) frames;
	struct map exited; /* The names of threads that have, by tid, as ids in comms. */
	struct intern comms;
	bool kernel_checked, kernel_moved;
	uint64_t samples, damaged_samples, pt_bytes, lost, lost_by_counters;
	struct intern unused; /* What was left out, and how often. */
	VEC(uint64_t) unused_counts;
	pthread_mutex_t problem_lock; /* The encoder's thread finds some of them. */
	struct intern problems;
	struct import_pt pt;
};

/* An event at the current time, with the sample's cpu and thread, and an empty heap. */
struct tracer_event import_event(struct importer *importer, enum event_kind kind,
				 const struct perf_sample *sample);
/* Gives the event importer->heap, applies it to the model, and writes it. */
struct tracer_error *import_add(struct importer *importer, struct tracer_event *event);
struct tracer_error *import_lost(struct importer *importer, const struct perf_sample *sample,
				 uint64_t count, const char *what, const char *cure);
/* Counts something that the trace will not have. `what` is a plural. */
struct tracer_error *import_unused(struct importer *importer, const char *what);

static inline uint32_t import_id(uint32_t id)
{
	return id == PERF_NO_ID ? 0 : id;
}

/* Each takes a record of the kernel's. The sample is its own, or its trailer. */
struct tracer_error *import_sample(struct importer *importer, const struct perf_record *record,
				   const struct perf_sample *sample);
struct tracer_error *import_sideband(struct importer *importer, const struct perf_record *record,
				     struct perf_sample *sample);

/* These two take their record when it is read, and queue what has to wait for its time. */
struct tracer_error *import_pt_read_info(struct importer *importer,
					 const struct perf_record *record);
struct tracer_error *import_pt_read_data(struct importer *importer,
					 const struct perf_record *record);
/* The rest do nothing for a file without PT. */
struct tracer_error *import_pt_state(struct importer *importer, uint32_t flags);
struct tracer_error *import_pt_data(struct importer *importer, const struct perf_record *record);
struct tracer_error *import_pt_status(struct importer *importer, struct cursor *cur,
				      const struct perf_sample *sample);
struct tracer_error *import_pt_switch(struct importer *importer, const struct perf_sample *sample,
				      bool out);
struct tracer_error *import_pt_sample(struct importer *importer, const struct perf_sample *sample);
struct tracer_error *import_pt_object(struct importer *importer, struct object *object);
struct tracer_error *import_pt_finish(struct importer *importer);
void import_pt_deinit(struct import_pt *pt);
