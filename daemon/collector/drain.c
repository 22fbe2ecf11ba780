/* A round: from every ring into the queue. */
#include <bpf/libbpf.h>

#include "collector/state.h"

/* How long after its time a record may reach its ring and still be put in order. */
#define ORDER_SLACK (30 * MSEC)
/* A record that is never committed holds the others back no longer than this. */
#define HOLD_LIMIT (2 * SEC)
#define PREVIEW_POLL (500 * USEC)
#define PUBLISH_SIZE (512 * KIB)

/* Lowers *horizon to the time from which records may still be in the rings. */
static bool drain_cpus(struct collector *collector, uint64_t *horizon)
{
	bool emptied = true;
	cpu_drain_round(&collector->cpu_drain);
	for (uint32_t i = 0; i < collector->ring_count; i++) {
		const struct bpf_ring *ring = &collector->cpu_rings[i];
		*horizon = MIN(*horizon, bpf_ring_horizon(ring));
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

bool collector_drain(struct collector *collector)
{
	bool emptied = false;
	/* What fails now fails again in the last round, which reports it. */
	tracer_error_destroy(drain_round(collector, true, &emptied));
	return emptied;
}

void collector_await_preview(struct collector *collector, uint64_t deadline)
{
	collector_drain(collector);
	uint64_t head = collector->queue.head;
	while (__atomic_load_n(&collector->queue.shared->previewed, __ATOMIC_ACQUIRE) < head &&
	       now_ns() < deadline) {
		usleep(PREVIEW_POLL / USEC);
		collector_drain(collector);
	}
}
