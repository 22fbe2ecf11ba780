/* Packets of a Perfetto trace. They may come in any order of time: its readers sort them. */
#pragma once

#include "analysis/cpu/call_tree.h"
#include "perfetto.pb-c.h"

/* Starts zeroed, but for the first two members. A failure shows in perfetto_flush(). */
struct perfetto {
	const struct tracer_reader *reader;
	FILE *file;
	struct buf out, name;
	bool started;
	struct intern tracks;
	struct map starts;     /* By tid: start_ns of the thread that was last seen to have it. */
	struct call_tree tree; /* Its nodes are the callstacks, and its labels the frames. */
	struct map callstacks, mappings;
	uint32_t labels_written;
	VEC(uint64_t) path;
};

void perfetto_deinit(struct perfetto *perfetto);
struct tracer_error *perfetto_flush(struct perfetto *perfetto);

/* The id of a thread's track with this name, described when first used. NULL is its main one. */
uint64_t perfetto_thread_track(struct perfetto *perfetto, const struct task *task,
			       const char *name);
/* Likewise a counter of the whole trace. */
uint64_t perfetto_counter_track(struct perfetto *perfetto, const char *name);

/* key, if not NULL, names a value to show with the event. */
void perfetto_event(struct perfetto *perfetto, uint64_t track, Perfetto__Event__Type type,
		    uint64_t time, struct bytes name, const char *key, int64_t value);
/* An instant that shows the fields of a tracepoint's event. */
void perfetto_tracepoint(struct perfetto *perfetto, uint64_t track, struct bytes name,
			 const struct tracer_event *hit);
void perfetto_count(struct perfetto *perfetto, uint64_t track, uint64_t time, int64_t value);
struct tracer_error *perfetto_sample(struct perfetto *perfetto, const struct tracer_event *event);
