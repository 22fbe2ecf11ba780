/* Writes a perf.data file. Its header gives sizes, so the records wait in a temporary file. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/util.h"
#include "base/vec.h"
#include "format/event.h"
#include "perfdata/abi.h"

/* What every event's samples and trailers have. */
#define PERF_WRITER_FIELDS                                                              \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

struct written_event {
	struct perf_event_attr attr;
	const char *name; /* Borrowed. */
};

/* A zeroed one is empty. The first event is that of the records which are not samples. */
struct perf_writer {
	VEC(struct written_event) events;
	uint32_t ids_per_event;
	const char *strings[PERF_FEATURE_CPUID + 1]; /* The features that are text; borrowed. */
	uint32_t cpu_count;
	struct buf record;
	FILE *records;
};

struct tracer_error *perf_writer_open(struct perf_writer *writer);
void perf_writer_deinit(struct perf_writer *writer);
/* Writes the whole file. */
struct tracer_error *perf_writer_finish(struct perf_writer *writer, FILE *out);

static inline uint64_t perf_writer_id(const struct perf_writer *writer, size_t event, uint32_t cpu)
{
	return 1 + event * writer->ids_per_event + (cpu < writer->ids_per_event ? cpu : 0);
}

/* A record is begun, appended to writer->record, and ended. A failure sticks until the finish. */
void perf_record_begin(struct perf_writer *writer, uint32_t type, uint16_t misc);
void perf_record_end(struct perf_writer *writer);
/* Ends one of the kernel's with the event's thread and cpu, and this time. */
void perf_record_end_at(struct perf_writer *writer, const struct tracer_event *event,
			uint64_t time);

static inline void perf_put(struct buf *out, uint64_t word)
{
	buf_put(out, &word, sizeof(word));
}

static inline void perf_put_pair(struct buf *out, uint32_t first, uint32_t second)
{
	perf_put(out, (uint64_t)second << 32 | first);
}

/* Appends the bytes, and zeros up to a multiple of 8: at least one if it is text. */
void perf_put_padded(struct buf *out, struct bytes bytes, bool text);
