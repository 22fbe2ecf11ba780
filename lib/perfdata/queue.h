/* Puts records in time order. perf stores each CPU's records in turn, a round at a time. */
#pragma once

#include "base/buf.h"
#include "perfdata/file.h"

struct perf_queued {
	uint64_t time;
	size_t offset; /* In the queue's bytes; it also keeps equal times in their order. */
	uint32_t size, type;
	uint16_t misc;
};

/* Zero it and set deliver. A time of 0 is unknown: such a record comes as soon as it can. */
struct perf_queue {
	struct tracer_error *(*deliver)(struct perf_queue *queue, const struct perf_record *record,
					uint64_t time);
	uint64_t earliest, latest; /* Of the known times so far, or 0. */
	uint64_t previous_round;   /* `latest` when the last round ended. */
	VEC(struct perf_queued) records;
	struct buf bytes;
};

/* Copies the record, with `more` after its body. */
struct tracer_error *perf_queue_add(struct perf_queue *queue, const struct perf_record *record,
				    struct bytes more, uint64_t time);
struct tracer_error *perf_queue_end_round(struct perf_queue *queue);
/* Delivers all that is left. */
struct tracer_error *perf_queue_finish(struct perf_queue *queue);
void perf_queue_deinit(struct perf_queue *queue);
