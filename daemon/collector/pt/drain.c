/* From one CPU's ring and AUX area into the queue. */
#include "bare.h"

#include "base/cursor.h"
#include "collector/pt/capture.h"
#include "insn/pt/events.h"

#define PIECE_SIZE (256 * KIB)
#define SAMPLE_ID_SIZE 16 /* pid, tid and time end every record. */

#define FULL_CURE "Intel PT's buffer was full: raise --buffer, or trace less with --pt-filter"
#define HOLES_CURE "this CPU cannot trace while virtual machines run: stop them"

/* The kernel ends a task's events at a setuid exec, but not when it merely turns non-dumpable. */
static void check_owner(struct pt_buffer *buffer, uint32_t pid, uint64_t time)
{
	const struct pt_capture *capture = buffer->capture;
	if (capture->dropped_any && pid && !collector_is_target(capture->collector, pid, time))
		buffer->foreign = true;
}

static void lose(struct pt_buffer *buffer, const char *cure)
{
	collector_lost(buffer->capture->collector, "pt", cure, 1);
}

/* Sends a first part of the bytes, and gives its size; 0 if the queue is full. */
static size_t send_piece(struct pt_buffer *buffer, struct bytes bytes)
{
	size_t size = MIN(bytes.size, PIECE_SIZE);
	struct tracer_event event = {
		.time = now_ns(),
		.kind = EVENT_pt_data,
		.cpu = buffer->cpu,
		.heap = bytes.data,
		.pt_data = { buffer->sent, buffer->next_flags, trace_clock(), field_span(0, size) },
	};
	if (!collector_emit(buffer->capture->collector, &event, false))
		return 0;
	buffer->sent += size;
	buffer->next_flags &= ~PT_DATA_GAP;
	return size;
}

static bool send_until(struct pt_buffer *buffer, uint64_t end)
{
	while (buffer->aux.tail < end) {
		check_owner(buffer, buffer->running_pid, now_ns());
		struct bytes bytes = aux_peek(&buffer->aux, end);
		size_t size = buffer->foreign ? bytes.size : send_piece(buffer, bytes);
		if (!size)
			return false;
		buffer->aux.tail += size;
	}
	return true;
}

/* Enabling alone does not reliably restart an event that the kernel has stopped. */
static void stall(struct pt_buffer *buffer, const char *cure)
{
	if (buffer->stalled || buffer->capture->mode != PT_MODE_FULL)
		return;
	buffer->stalled = true;
	pt_buffer_enable(buffer, false);
	lose(buffer, cure);
}

static bool take_chunk(struct pt_buffer *buffer, struct cursor *cur)
{
	uint64_t start = cursor_u64(cur), end = start + cursor_u64(cur), flags = cursor_u64(cur);
	if (!(flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
		return true;
	if (buffer->capture->mode != PT_MODE_FULL) {
		if (flags & PERF_AUX_FLAG_PARTIAL && !(buffer->next_flags & PT_DATA_HOLES))
			lose(buffer, HOLES_CURE);
		buffer->next_flags |= PT_DATA_HOLES;
		return true;
	}
	/* The record is written just before the head moves. */
	if (end > aux_head(&buffer->aux) || !send_until(buffer, start))
		return false;
	if (flags & PERF_AUX_FLAG_PARTIAL)
		buffer->next_flags |= PT_DATA_HOLES;
	if (!send_until(buffer, end))
		return false;
	buffer->next_flags &= ~PT_DATA_HOLES;
	if (flags & PERF_AUX_FLAG_PARTIAL)
		lose(buffer, HOLES_CURE);
	if (flags & PERF_AUX_FLAG_TRUNCATED) {
		buffer->next_flags |= PT_DATA_GAP;
		stall(buffer, FULL_CURE);
	}
	return true;
}

static bool take_switch(struct pt_buffer *buffer, struct bytes body, bool out)
{
	struct cursor cur = cursor_of(body);
	cursor_take(&cur, body.size - SAMPLE_ID_SIZE);
	struct tracer_event event = { .kind = EVENT_pt_switch, .cpu = buffer->cpu };
	event.pid = cursor_u32(&cur);
	event.tid = cursor_u32(&cur);
	uint64_t tsc;
	event.time = pt_record_time(buffer->capture, cursor_u64(&cur), &tsc);
	event.pt_switch = (struct event_pt_switch){ out, tsc };
	/* A task that has been reaped has no ids for its last switch. */
	if (event.tid == UINT32_MAX)
		event.pid = event.tid = 0;
	check_owner(buffer, event.pid, event.time);
	buffer->running_pid = out ? 0 : event.pid;
	return buffer->foreign || collector_emit(buffer->capture->collector, &event, false);
}

static bool take_record(void *arg, const struct perf_event_header *header, struct bytes body)
{
	struct pt_buffer *buffer = arg;
	struct cursor cur = cursor_of(body);
	switch (header->type) {
	case PERF_RECORD_AUX:
		return take_chunk(buffer, &cur);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return take_switch(buffer, body, header->misc & PERF_RECORD_MISC_SWITCH_OUT);
	case PERF_RECORD_ITRACE_START:
		return take_switch(buffer, body, false);
	case PERF_RECORD_SAMPLE:
		check_owner(buffer, buffer->running_pid, now_ns());
		pt_sample_send(buffer, body);
		return true;
	case PERF_RECORD_LOST:
		/* One of them may have told of a truncation. */
		pt_buffer_count_losses(buffer);
		stall(buffer, FULL_CURE);
		return true;
	default:
		return true;
	}
}

static bool read_records(struct pt_buffer *buffer)
{
	perf_ring_look(&buffer->ring);
	return perf_ring_read(&buffer->ring, take_record, buffer);
}

static bool drain_trace(struct pt_buffer *buffer)
{
	/* The head first: the records of every chunk before it are then in the ring. */
	uint64_t head = aux_head(&buffer->aux);
	bool emptied = read_records(buffer) && send_until(buffer, head);
	if (!aux_release(&buffer->aux))
		stall(buffer, FULL_CURE);
	if (buffer->foreign)
		stall(buffer, PT_FOREIGN_CURE);
	return emptied;
}

static bool drain_snapshot(struct pt_buffer *buffer)
{
	while (buffer->snapshot_sent < buffer->snapshot.size) {
		size_t done = buffer->snapshot_sent;
		size_t size = send_piece(buffer, (struct bytes){ buffer->snapshot.data + done,
								 buffer->snapshot.size - done });
		if (!size)
			return false;
		buffer->snapshot_sent += size;
	}
	buf_deinit(&buffer->snapshot);
	buffer->snapshot_sent = 0;
	return true;
}

bool pt_buffer_drain(struct pt_buffer *buffer)
{
	if (buffer->capture->mode != PT_MODE_FULL)
		return read_records(buffer) && drain_snapshot(buffer);
	if (!drain_trace(buffer))
		return false;
	if (!buffer->stalled)
		return true;
	/* Disabling closed the chunk that was open. */
	if (!drain_trace(buffer))
		return false;
	buffer->stalled = buffer->foreign = false;
	buffer->next_flags |= PT_DATA_GAP;
	pt_buffer_enable(buffer, !buffer->capture->stopped);
	return true;
}

void pt_buffer_snapshot(struct pt_buffer *buffer)
{
	if (buffer->snapshot.size)
		return;
	/* The head is stale while the CPU traces. */
	pt_buffer_enable(buffer, false);
	aux_snapshot(&buffer->aux, &buffer->snapshot);
	pt_buffer_enable(buffer, !buffer->capture->stopped && !buffer->capture->awaits_exec);
	read_records(buffer);
	check_owner(buffer, buffer->running_pid, now_ns());
	buffer->next_flags |= PT_DATA_GAP;
	if (buffer->foreign || buffer->snapshot.failed) {
		lose(buffer, buffer->foreign ? PT_FOREIGN_CURE : "memory ran out: lower --buffer");
		buf_deinit(&buffer->snapshot);
	}
}
