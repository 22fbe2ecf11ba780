/* The state of PT's source, shared by its parts. */
#pragma once

#include "base/map.h"
#include "collector/collector.h"
#include "collector/perf_ring.h"
#include "collector/pt/aux.h"
#include "collector/pt/pmu.h"
#include "insn/pt/events.h"

#define PT_FOREIGN_CURE "a task that you may no longer trace shared the buffer: record as root"

enum pt_mode {
	PT_MODE_FULL,
	PT_MODE_SNAPSHOT,
	PT_MODE_SAMPLE,
};

/* One CPU. All its events write to the ring and the AUX area of the first. */
struct pt_buffer {
	struct pt_capture *capture;
	uint32_t cpu;
	struct perf_ring ring; /* Unmapped while the CPU has no events. */
	struct aux_area aux;
	VEC(int) tracers;    /* The PT events: one for each thread of the start, or one in all. */
	VEC(int) companions; /* Those that report switches, and take samples. */

	uint64_t sent;	       /* Bytes of the stream. */
	uint32_t next_flags;   /* enum pt_data_flag, for the next bytes. */
	uint32_t running_pid;  /* Or 0. */
	uint64_t lost_records; /* Those counted so far. */
	bool stalled;	       /* Disabled until the area is empty. */
	bool foreign;	       /* The area holds bytes that the client may not see. */
	struct buf snapshot;   /* What is not yet in the queue starts at snapshot_sent. */
	size_t snapshot_sent;
};

struct pt_capture {
	struct collector *collector;
	struct pt_pmu pmu;
	enum pt_mode mode;
	bool cpu_wide;
	bool awaits_exec; /* The events are to start with the command's exec. */
	bool stopped;
	bool dropped_any; /* A task that has our events is no longer a target. */
	uint64_t aux_size;
	uint64_t aux_sample_size;
	struct perf_event_attr sampled; /* What samples count, and how often they come. */
	const char *sampled_name;
	struct buf filter; /* For the kernel; empty for none. */
	int wake_fd;	   /* An epoll set of the rings. */
	struct pt_buffer *buffers;
	uint32_t buffer_count;
	struct event_pt_clock clock; /* To the trace's time; mult is 0 before the first event. */
	uint64_t clock_offset;	     /* From the time of perf's records to the trace's. */
};

#define for_each_buffer(capture, buffer)                                                \
	for (struct pt_buffer *buffer = (capture)->buffers;                             \
	     buffer && buffer < (capture)->buffers + (capture)->buffer_count; buffer++) \
		if (buffer->ring.page)

/* The trace's time for that of a record, and the TSC value. */
static inline uint64_t pt_record_time(const struct pt_capture *capture, uint64_t perf_ns,
				      uint64_t *tsc)
{
	uint64_t time = perf_ns + capture->clock_offset;
	*tsc = pt_clock_tsc(&capture->clock, time);
	return time;
}

/* events.c */

/* Traces a thread and what it starts on this CPU; tid is ignored for a CPU-wide capture. */
struct tracer_error *pt_buffer_open(struct pt_buffer *buffer, uint32_t tid);
void pt_buffer_close(struct pt_buffer *buffer);
void pt_buffer_enable(struct pt_buffer *buffer, bool on);
/* Ends tracing, switches and samples. */
void pt_buffer_stop(struct pt_buffer *buffer);
/* Counts the records that the ring had no room for. */
void pt_buffer_count_losses(struct pt_buffer *buffer);
/* Reads perf's clock and the TSC afresh from a mapped buffer. */
struct tracer_error *pt_clock_update(struct pt_buffer *buffer);

/* drain.c */

/* Moves what it can into the queue. True if nothing is left. */
bool pt_buffer_drain(struct pt_buffer *buffer);
/* Copies the newest bytes aside, for pt_buffer_drain() to send. */
void pt_buffer_snapshot(struct pt_buffer *buffer);

/* samples.c */

/* Adds what a sample must hold to the attributes of the sampling event. */
void pt_sample_describe(const struct pt_capture *capture, struct perf_event_attr *attr);
void pt_sample_send(struct pt_buffer *buffer, struct bytes body);
