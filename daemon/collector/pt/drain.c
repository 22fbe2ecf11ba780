/* From one CPU's ring and AUX area into the queue. */
#include <x86intrin.h>

#include "base/cursor.h"
#include "collector/pt/capture.h"
#include "pt/events.h"

#define PIECE_SIZE (256 * KIB)
#define SAMPLE_ID_SIZE 16 /* pid, tid and time end every record. */

#define FULL_CURE "Intel PT's buffer was full: raise --buffer, or trace less with --pt-filter"
#define HOLES_CURE "this CPU cannot trace while virtual machines run: stop them"

uint64_t pt_record_time(const struct pt_capture *capture, uint64_t perf_ns, uint64_t *tsc)
{
	uint64_t time = perf_ns + capture->clock_offset;
	*tsc = pt_clock_tsc(&capture->clock, time);
	return time;
}

/* The kernel ends a task's events at a setuid exec, but not when it merely turns non-dumpable. */
static void check_owner(struct pt_lane *lane, uint32_t pid, uint64_t time)
{
	const struct pt_capture *capture = lane->capture;
	if (capture->dropped_any && pid && !collector_is_target(capture->collector, pid, time))
		lane->foreign = true;
}

static void lose(struct pt_lane *lane, const char *cure)
{
	collector_lost(lane->capture->collector, "pt", cure, 1);
}

/* Sends a first part of the bytes, and gives its size; 0 if the queue is full. */
static size_t send_piece(struct pt_lane *lane, struct bytes bytes)
{
	size_t size = MIN(bytes.size, PIECE_SIZE);
	struct tracer_event event = {
		.time = now_ns(),
		.kind = EVENT_pt_data,
		.cpu = lane->cpu,
		.heap = bytes.data,
		.pt_data = { lane->sent, lane->next_flags, __rdtsc(), field_span(0, size) },
	};
	if (!collector_emit(lane->capture->collector, &event, false))
		return 0;
	lane->sent += size;
	lane->next_flags &= ~PT_DATA_GAP;
	return size;
}

static bool send_until(struct pt_lane *lane, uint64_t end)
{
	while (lane->aux.tail < end) {
		check_owner(lane, lane->running_pid, now_ns());
		struct bytes bytes = aux_peek(&lane->aux, end);
		size_t size = lane->foreign ? bytes.size : send_piece(lane, bytes);
		if (!size)
			return false;
		lane->aux.tail += size;
	}
	return true;
}

/* Enabling alone does not reliably restart an event that the kernel has stopped. */
static void stall(struct pt_lane *lane, const char *cure)
{
	if (lane->stalled || lane->capture->mode != PT_MODE_FULL)
		return;
	lane->stalled = true;
	pt_lane_enable(lane, false);
	lose(lane, cure);
}

static bool take_chunk(struct pt_lane *lane, struct cursor *cur)
{
	uint64_t start = cursor_u64(cur), end = start + cursor_u64(cur), flags = cursor_u64(cur);
	if (!(flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
		return true;
	if (lane->capture->mode != PT_MODE_FULL) {
		if (flags & PERF_AUX_FLAG_PARTIAL && !(lane->next_flags & PT_DATA_HOLES))
			lose(lane, HOLES_CURE);
		lane->next_flags |= PT_DATA_HOLES;
		return true;
	}
	/* The record is written just before the head moves. */
	if (end > aux_head(&lane->aux) || !send_until(lane, start))
		return false;
	if (flags & PERF_AUX_FLAG_PARTIAL)
		lane->next_flags |= PT_DATA_HOLES;
	if (!send_until(lane, end))
		return false;
	lane->next_flags &= ~PT_DATA_HOLES;
	if (flags & PERF_AUX_FLAG_PARTIAL)
		lose(lane, HOLES_CURE);
	if (flags & PERF_AUX_FLAG_TRUNCATED) {
		lane->next_flags |= PT_DATA_GAP;
		stall(lane, FULL_CURE);
	}
	return true;
}

static bool take_switch(struct pt_lane *lane, struct bytes body, bool out)
{
	struct cursor cur = cursor_of(body);
	cursor_take(&cur, body.size - SAMPLE_ID_SIZE);
	struct tracer_event event = { .kind = EVENT_pt_switch, .cpu = lane->cpu };
	event.pid = cursor_u32(&cur);
	event.tid = cursor_u32(&cur);
	uint64_t tsc;
	event.time = pt_record_time(lane->capture, cursor_u64(&cur), &tsc);
	event.pt_switch = (struct event_pt_switch){ out, tsc };
	/* A task that has been reaped has no ids for its last switch. */
	if (event.tid == UINT32_MAX)
		event.pid = event.tid = 0;
	check_owner(lane, event.pid, event.time);
	lane->running_pid = out ? 0 : event.pid;
	return lane->foreign || collector_emit(lane->capture->collector, &event, false);
}

static bool take_record(void *arg, const struct perf_event_header *header, struct bytes body)
{
	struct pt_lane *lane = arg;
	struct cursor cur = cursor_of(body);
	switch (header->type) {
	case PERF_RECORD_AUX:
		return take_chunk(lane, &cur);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return take_switch(lane, body, header->misc & PERF_RECORD_MISC_SWITCH_OUT);
	case PERF_RECORD_ITRACE_START:
		return take_switch(lane, body, false);
	case PERF_RECORD_SAMPLE:
		check_owner(lane, lane->running_pid, now_ns());
		pt_sample_send(lane, body);
		return true;
	case PERF_RECORD_LOST:
		/* One of them may have told of a truncation. */
		pt_lane_count_losses(lane);
		stall(lane, FULL_CURE);
		return true;
	default:
		return true;
	}
}

static bool read_records(struct pt_lane *lane)
{
	perf_ring_look(&lane->ring);
	return perf_ring_read(&lane->ring, take_record, lane);
}

static bool drain_trace(struct pt_lane *lane)
{
	/* The head first: the records of every chunk before it are then in the ring. */
	uint64_t head = aux_head(&lane->aux);
	bool emptied = read_records(lane) && send_until(lane, head);
	if (!aux_release(&lane->aux))
		stall(lane, FULL_CURE);
	if (lane->foreign)
		stall(lane, PT_FOREIGN_CURE);
	return emptied;
}

static bool drain_snapshot(struct pt_lane *lane)
{
	while (lane->snapshot_sent < lane->snapshot.size) {
		size_t done = lane->snapshot_sent;
		size_t size = send_piece(lane, (struct bytes){ lane->snapshot.data + done,
							       lane->snapshot.size - done });
		if (!size)
			return false;
		lane->snapshot_sent += size;
	}
	buf_deinit(&lane->snapshot);
	lane->snapshot_sent = 0;
	return true;
}

bool pt_lane_drain(struct pt_lane *lane)
{
	if (lane->capture->mode != PT_MODE_FULL)
		return read_records(lane) && drain_snapshot(lane);
	if (!drain_trace(lane))
		return false;
	if (!lane->stalled)
		return true;
	/* Disabling closed the chunk that was open. */
	if (!drain_trace(lane))
		return false;
	lane->stalled = lane->foreign = false;
	lane->next_flags |= PT_DATA_GAP;
	pt_lane_enable(lane, !lane->capture->stopped);
	return true;
}

void pt_lane_snapshot(struct pt_lane *lane)
{
	if (lane->snapshot.size)
		return;
	/* The head is stale while the CPU traces. */
	pt_lane_enable(lane, false);
	aux_snapshot(&lane->aux, &lane->snapshot);
	pt_lane_enable(lane, !lane->capture->stopped && !lane->capture->awaits_exec);
	read_records(lane);
	check_owner(lane, lane->running_pid, now_ns());
	lane->next_flags |= PT_DATA_GAP;
	if (lane->foreign || lane->snapshot.failed) {
		lose(lane, lane->foreign ? PT_FOREIGN_CURE : "memory ran out: lower --buffer");
		buf_deinit(&lane->snapshot);
	}
}
