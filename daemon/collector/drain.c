/* A round: from every ring into the queue. And the ways in which sources add to it. */
#include <bpf/libbpf.h>
#include <stdarg.h>

#include "base/buf.h"
#include "collector/state.h"
#include "shared/record.h"

/* How long after its time a record may reach its ring and still be put in order. */
#define ORDER_SLACK (30 * MSEC)
/* A record that is never committed holds the others back no longer than this. */
#define HOLD_LIMIT (2 * SEC)
#define PUBLISH_SIZE (512 * KIB)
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
	enum disclosure disclosure = event->kind == EVENT_mapping
					     ? targets_disclosure(collector, event->pid)
					     : DISCLOSE_YES;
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

void collector_publish_soon(struct collector *collector)
{
	collector->published_time = 0;
}

void collector_lost(struct collector *collector, const char *what, const char *cure, uint64_t count)
{
	vec_for_each(&collector->losses, loss) {
		if (loss->what == what && loss->cure == cure) {
			loss->count += count;
			return;
		}
	}
	/* Without memory for its name, a loss is still counted. */
	if (!vec_push(&collector->losses, (struct pending_loss){ what, cure, count }))
		collector->losses.items[0].count += count;
}

static bool send_losses(struct collector *collector)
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

/* Lowers *horizon to the time from which records may still be in the rings. */
static bool drain_cpus(struct collector *collector, uint64_t *horizon)
{
	bool emptied = true;
	cpu_drain_round(&collector->cpu_drain);
	for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++) {
		const struct bpf_ring *ring = &collector->cpu_rings[cpu];
		if (!ring->emptied)
			*horizon = MIN(*horizon, ring->last_time);
		emptied &= ring->emptied;
	}
	return emptied;
}

struct tracer_error *drain_round(struct collector *collector, bool urgent, bool *emptied)
{
	uint64_t now = now_ns(), horizon = now;
	ring_buffer__consume(collector->doorbell);
	collector->queue.refused = false;
	/* A process's birth is in its ring before its mappings are in theirs, and is taken first.
	 */
	perf_groups_look(collector);
	*emptied = process_ring_drain(collector) && perf_groups_drain(collector);
	if (!*emptied)
		horizon = 0;
	*emptied &= drain_cpus(collector, &horizon);
	for_each_active_source(collector, source)
		if (source->ops->drain)
			TRY(source->ops->drain(collector, source->state));

	/* A source that was refused room has data left. */
	*emptied &= !collector->queue.refused;

	/* While the writer is behind, what waits in the rings must keep its place in time. */
	if (*emptied || collector->queue.refused)
		collector->held_since = 0;
	else if (!collector->held_since)
		collector->held_since = now;
	else if (now - collector->held_since > HOLD_LIMIT)
		horizon = MAX(horizon, now - HOLD_LIMIT);
	horizon = MIN(horizon, collector->stop_time);
	horizon -= MIN(horizon, ORDER_SLACK);
	/* Records that wait for order must not fill the queue; some may then be late instead. */
	if (queue_is_stuck(&collector->queue))
		horizon = MAX(horizon, MIN(collector->watermark + ORDER_SLACK / 8, now));
	collector->watermark = MAX(collector->watermark, horizon);
	bool due = urgent || now - collector->published_time >= collector->round_interval / 8 * 7;
	if (due) {
		bpf_rings_count_losses(collector);
		*emptied &= send_losses(collector);
		collector->published_time = now;
	}
	if (due || !*emptied || collector->queue.head - collector->published_head >= PUBLISH_SIZE) {
		queue_publish(&collector->queue, collector->watermark);
		collector->published_head = collector->queue.head;
	}
	return NULL;
}
