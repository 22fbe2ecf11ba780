/* The ways in which sources add to the queue. */
#include <stdarg.h>

#include "base/buf.h"
#include "collector/state.h"
#include "shared/record.h"

#define ROOM_WAIT_LIMIT (5 * SEC)

static struct record *wait_for_room(struct collector *collector, size_t size)
{
	struct record *record = NULL;
	for (uint64_t start = now_ns(); !record && !collector->stalled;) {
		queue_publish(&collector->queue, collector->watermark);
		usleep(1000);
		record = queue_reserve(&collector->queue, size);
		collector->stalled = now_ns() - start > ROOM_WAIT_LIMIT;
	}
	return record;
}

static struct record *reserve(struct collector *collector, size_t size, bool wait)
{
	if (size > RECORD_SIZE_LIMIT)
		return NULL;
	struct record *record = queue_reserve(&collector->queue, size);
	if (!record && wait)
		record = wait_for_room(collector, size);
	collector->stalled &= !record;
	return record;
}

static struct record *reserve_blank(struct collector *collector, unsigned kind, size_t size,
				    bool wait)
{
	size = ALIGN_UP(sizeof(struct record) + size, 8);
	struct record *record = reserve(collector, size, wait);
	if (record) {
		memset(record, 0, size);
		*record = (struct record){ now_ns(),	  0, 0, (uint16_t)kind, RECORD_NO_CPU,
					   (uint32_t)size };
	}
	return record;
}

struct record *collector_reserve(struct collector *collector, unsigned kind, size_t size)
{
	return reserve_blank(collector, kind, size, false);
}

struct record *collector_reserve_wait(struct collector *collector, unsigned kind, size_t size)
{
	return reserve_blank(collector, kind, size, true);
}

bool collector_emit(struct collector *collector, const struct tracer_event *event, bool wait)
{
	bool is_private = event->kind == EVENT_mapping || event->kind == EVENT_title ||
			  (event->kind == EVENT_resident && event->resident.flags);
	enum disclosure disclosure =
		is_private ? targets_disclosure(collector, event->pid) : DISCLOSE_YES;
	/* A caller that waits cannot come back; an exec announces its own mappings anyway. */
	if (disclosure != DISCLOSE_YES)
		return disclosure == DISCLOSE_NO || wait;
	size_t size = record_size_for(event);
	struct record *record = reserve(collector, size, wait);
	if (!record)
		return false;
	record_from_event(record, size, event);
	targets_observe(collector, record);
	return true;
}

bool send_losses(struct collector *collector)
{
	vec_for_each(&collector->losses, loss) {
		if (!loss->count)
			continue;
		scoped(buf_deinit) struct buf heap = { 0 };
		struct tracer_event event = { .time = MIN(now_ns(), collector->stop_time),
					      .kind = EVENT_lost,
					      .cpu = TRACER_NO_CPU };
		event.lost.count = loss->count;
		event.lost.what = field_append(&heap, bytes_of_string(loss->what));
		event.lost.cure = field_append(&heap, bytes_of_string(loss->cure));
		event.heap = heap.data;
		if (!collector_emit(collector, &event, false))
			return false;
		loss->count = 0;
	}
	return true;
}

void collector_warn(struct collector *collector, const char *fmt, ...)
{
	char text[1024];
	va_list ap;
	va_start(ap, fmt);
	vsnprintf(text, sizeof(text), fmt, ap);
	va_end(ap);
	struct tracer_event event = note_event(text, now_ns());
	collector_emit(collector, &event, true);
	tracer_error_destroy(
		message_post(collector->recording->control_fd, "warning", note_fields(text)));
}
