/* The queue and the merge, driven as a collector and a writer drive them. */
#include <string.h>

#include "tests/unit/unit.h"
#include "writer/merge.h"

struct seen {
	uint64_t count, time, serial, faults;
};

/* Each record ends in its serial number; among equal times those must rise. */
static void check_order(void *arg, const struct record *record)
{
	struct seen *seen = arg;
	uint64_t serial;
	memcpy(&serial, (const char *)record + record->size - sizeof(serial), sizeof(serial));
	seen->faults += serial != record->tid || record->time < seen->time ||
			(record->time == seen->time && serial <= seen->serial);
	*seen = (struct seen){ seen->count + 1, record->time, serial, seen->faults };
}

static void fill(struct record *record, uint64_t time, uint64_t serial, size_t size)
{
	*record = (struct record){ .time = time, .tid = (uint32_t)serial, .size = (uint32_t)size };
	memcpy((char *)record + size - sizeof(serial), &serial, sizeof(serial));
}

START_TEST(records_come_out_in_order_through_laps_and_a_full_queue)
{
	scoped(queue_deinit) struct queue queue;
	scoped(merge_deinit) struct merge merge = { 0 };
	struct seen seen = { 0 };
	uint64_t seed = 2, serial = 0, refusals = 0, pushed[64];
	ck_assert_ok(queue_init(&queue));
	for (uint64_t round = 1; round <= 600; round++) {
		/* Quiet rounds turn back early; the writer sleeps through some busy ones. */
		size_t largest = round % 200 < 100 ? 4 * KIB : 64 * KIB;
		for (int i = 0; i < 60; i++) {
			size_t size = 32 + unit_random(&seed) % largest / 8 * 8;
			struct record *record = queue_reserve(&queue, size);
			refusals += !record;
			if (record)
				fill(record, round * 10 + unit_random(&seed) % 25, ++serial, size);
		}
		queue_publish(&queue, round * 10 + 9);
		if (round % 200 > 150)
			continue;
		merge_scan(&merge, &queue, queue.shared->head);
		for (int i = 0; i < 20; i++) {
			fill((struct record *)pushed, round * 10 + unit_random(&seed) % 25,
			     ++serial, sizeof(pushed));
			merge_push(&merge, (struct record *)pushed);
		}
		merge_until(&merge, queue.shared->watermark, check_order, &seen);
		queue.shared->tail = merge_release(&merge);
	}
	merge_scan(&merge, &queue, queue.shared->head);
	merge_until(&merge, UINT64_MAX, check_order, &seen);
	ck_assert_uint_eq(seen.faults, 0);
	ck_assert_uint_eq(merge.late_count, 0);
	ck_assert_uint_eq(seen.count, serial);
	ck_assert(refusals && refusals < serial / 2 && queue.head > 4 * QUEUE_SIZE);
}
END_TEST

/* The writer stays that many records behind; gives how many fit. */
static uint64_t pass_records(struct queue *queue, struct merge *merge, struct seen *seen,
			     uint64_t *serial, uint64_t count, uint64_t lag)
{
	for (uint64_t i = 0; i < count; i++) {
		struct record *record = queue_reserve(queue, 4 * KIB);
		if (!record)
			return i;
		++*serial;
		fill(record, *serial, *serial, 4 * KIB);
		merge_scan(merge, queue, queue->head);
		merge_until(merge, *serial - MIN(lag, *serial), check_order, seen);
		queue->shared->tail = merge_release(merge);
	}
	return count;
}

START_TEST(a_stall_finds_the_whole_queue_wherever_it_begins_and_the_memory_is_given_back)
{
	for (uint64_t start = 1000; start < 3000; start += 250) {
		scoped(queue_deinit) struct queue queue;
		scoped(merge_deinit) struct merge merge = { 0 };
		struct seen seen = { 0 };
		uint64_t serial = 0, lag = 400, all = QUEUE_SIZE / (4 * KIB);
		ck_assert_ok(queue_init(&queue));
		pass_records(&queue, &merge, &seen, &serial, start, lag);
		ck_assert_uint_le(queue.populated, 5 * MIB);
		ck_assert_uint_le(merge_backlog(&merge, queue.shared->tail), lag * 4 * KIB);
		uint64_t fitted = pass_records(&queue, &merge, &seen, &serial, all, UINT64_MAX);
		ck_assert_uint_ge(fitted + lag, all - 4);

		merge_until(&merge, serial, check_order, &seen);
		queue.shared->tail = merge_release(&merge);
		ck_assert_uint_eq(pass_records(&queue, &merge, &seen, &serial, all, 0), all);
		ck_assert_uint_le(queue.populated, 6 * MIB);
		ck_assert_uint_eq(seen.faults, 0);
		ck_assert_uint_eq(seen.count, serial);
	}
}
END_TEST

START_TEST(records_older_than_one_already_passed_on_are_kept_and_counted)
{
	scoped(merge_deinit) struct merge merge = { 0 };
	struct seen seen = { 0 };
	const uint64_t times[] = { 100, 70, 100, 90, 110 };
	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		uint64_t record[4];
		fill((struct record *)record, times[i], i + 1, sizeof(record));
		merge_push(&merge, (struct record *)record);
		merge_until(&merge, UINT64_MAX, check_order, &seen);
	}
	ck_assert_uint_eq(seen.count, 5);
	ck_assert_uint_eq(merge.late_count, 2);
	ck_assert_uint_eq(merge.late_by, 30);
}
END_TEST

UNIT_MAIN(records_come_out_in_order_through_laps_and_a_full_queue,
	  a_stall_finds_the_whole_queue_wherever_it_begins_and_the_memory_is_given_back,
	  records_older_than_one_already_passed_on_are_kept_and_counted)
