#include "perfdata/queue.h"

/* A round that is larger is delivered in parts, and what is then out of order is marked late. */
#define QUEUE_LIMIT (128 * MIB)

static int by_offset(const void *left, const void *right)
{
	const struct perf_queued *a = left, *b = right;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

static int by_time(const void *left, const void *right)
{
	const struct perf_queued *a = left, *b = right;
	return (a->time > b->time) - (a->time < b->time) ?: by_offset(a, b);
}

static void drop_first(struct perf_queue *queue, size_t count)
{
	queue->records.count -= count;
	memmove(queue->records.items, queue->records.items + count,
		queue->records.count * sizeof(*queue->records.items));
	vec_sort(&queue->records, by_offset);
	queue->bytes.size = 0;
	vec_for_each(&queue->records, kept) {
		memmove(queue->bytes.data + queue->bytes.size, queue->bytes.data + kept->offset,
			kept->size);
		kept->offset = queue->bytes.size;
		queue->bytes.size += kept->size;
	}
}

/* Delivers the earliest records, up to a time and a number. */
static struct tracer_error *deliver(struct perf_queue *queue, uint64_t time, size_t limit)
{
	vec_sort(&queue->records, by_time);
	size_t count = 0;
	for (; count < limit && queue->records.items[count].time <= time; count++) {
		const struct perf_queued *next = &queue->records.items[count];
		struct perf_record record = { next->type,
					      next->misc,
					      { queue->bytes.data + next->offset, next->size } };
		TRY(queue->deliver(queue, &record, next->time));
	}
	if (count)
		drop_first(queue, count);
	return NULL;
}

struct tracer_error *perf_queue_add(struct perf_queue *queue, const struct perf_record *record,
				    struct bytes more, uint64_t time)
{
	/* perf writes all ones for an unknown time, and a trace holds none from 2^63 on. */
	if (time > INT64_MAX)
		time = 0;
	struct perf_queued queued = { time, queue->bytes.size,
				      (uint32_t)(record->body.size + more.size), record->type,
				      record->misc };
	buf_reserve(&queue->bytes, 1);
	buf_put(&queue->bytes, record->body.data, record->body.size);
	buf_put(&queue->bytes, more.data, more.size);
	if (queue->bytes.failed || !vec_push(&queue->records, queued))
		return tracer_error_nomem();
	queue->latest = MAX(queue->latest, time);
	if (time && (!queue->earliest || time < queue->earliest))
		queue->earliest = time;
	if (queue->bytes.size + queue->records.count * sizeof(queued) < QUEUE_LIMIT)
		return NULL;
	return deliver(queue, UINT64_MAX, queue->records.count / 2);
}

struct tracer_error *perf_queue_end_round(struct perf_queue *queue)
{
	/* Every CPU has been read since the previous round, so nothing older can still come. */
	uint64_t safe = queue->previous_round;
	queue->previous_round = queue->latest;
	return safe ? deliver(queue, safe, queue->records.count) : NULL;
}

struct tracer_error *perf_queue_finish(struct perf_queue *queue)
{
	return deliver(queue, UINT64_MAX, queue->records.count);
}

void perf_queue_deinit(struct perf_queue *queue)
{
	vec_deinit(&queue->records);
	buf_deinit(&queue->bytes);
}
