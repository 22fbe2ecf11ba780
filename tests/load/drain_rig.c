/*
 * drain_rig RINGS THREADS RECORD_SIZE RECORDS: the daemon's own draining and merging, on more rings
 * than this machine has CPUs. It plays the kernel, with every CPU busy at once; checks that each
 * record comes out once, whole and in order; and prints what the two steps cost, as JSON.
 */
#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "collector/cpu_drain.h"
#include "writer/merge.h"

#define RING_SIZE (2 * MIB)
#define ROUND_SIZE (16 * MIB)
#define SECRET 0x5ec7e75ec7e75ec7
#define LATE_ONE_IN 1000 /* As when a sample interrupts a syscall's hook. */
#define DISCARD_ONE_IN 333

struct rig {
	struct bpf_ring *rings;
	uint32_t ring_count;
	size_t record_size;
	uint64_t made, made_sum, seen, seen_sum, seen_time, faults;
};

static uint64_t *last_word(const struct record *record)
{
	return (uint64_t *)((char *)record + record->size) - 1;
}

static void produce(struct rig *rig, uint64_t serial)
{
	uint64_t random = hash_number(hash_number(serial));
	struct ring_header *header = rig->rings[(random >> 32) % rig->ring_count].header;
	struct ring_slot *slot = (void *)((char *)(header + 1) + header->head % RING_SIZE);
	uint64_t slot_size = sizeof(slot->commit) + rig->record_size;
	uint64_t time = serial - (random % LATE_ONE_IN ? 0 : MIN(serial, 2 * rig->ring_count));
	slot->record = (struct record){ .time = time, .size = (uint32_t)rig->record_size };
	*last_word(&slot->record) = ~time;
	if (random % DISCARD_ONE_IN) {
		rig->made++;
		rig->made_sum += time;
	} else {
		slot->record.size = 0;
	}
	slot->commit = ring_commit_word(SECRET, header->head, slot_size);
	header->head += slot_size;
}

static void consume(void *arg, const struct record *record)
{
	struct rig *rig = arg;
	rig->faults += record->time < rig->seen_time || *last_word(record) != ~record->time;
	rig->seen++;
	rig->seen_sum += rig->seen_time = record->time;
}

static void rings_create(struct rig *rig)
{
	rig->rings = calloc(rig->ring_count, sizeof(*rig->rings));
	for (uint32_t i = 0; i < rig->ring_count; i++) {
		void *memory = calloc(1, sizeof(struct ring_header) + RING_SIZE + RING_SLOT_LIMIT);
		rig->rings[i] = (struct bpf_ring){ memory, RING_SIZE - 1, SECRET };
	}
}

static void run_rounds(struct rig *rig, struct cpu_drain *drain, uint64_t records)
{
	scoped(merge_deinit) struct merge merge = { 0 };
	uint64_t round = MIN(rig->ring_count * RING_SIZE / 2, ROUND_SIZE) / rig->record_size;
	uint64_t drain_ns = 0, drain_wall_ns = 0, merge_ns = 0;
	for (uint64_t serial = 0; serial < records;) {
		for (uint64_t end = MIN(serial + round, records); serial < end; serial++)
			produce(rig, serial);
		uint64_t wall = now_ns(), start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
		cpu_drain_round(drain);
		uint64_t drained = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
		drain_wall_ns += now_ns() - wall;
		merge_scan(&merge, drain->queue, drain->queue->head);
		merge_until(&merge, serial == records ? records : serial - 2 * rig->ring_count - 1,
			    consume, rig);
		drain->queue->shared->tail = merge_release(&merge);
		drain_ns += drained - start;
		merge_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID) - drained;
	}
	printf("{\"drain_ns\": %f, \"drain_wall_ns\": %f, \"merge_ns\": %f, \"threads\": %u}\n",
	       (double)drain_ns / (double)records, (double)drain_wall_ns / (double)records,
	       (double)merge_ns / (double)records, drain->helper_count + 1);
}

int main(int argc, char **argv)
{
	scoped(queue_deinit) struct queue queue;
	if (queue_init(&queue) || argc != 5)
		return 2;
	struct rig rig = { .ring_count = (uint32_t)strtoul(argv[1], NULL, 10),
			   .record_size = strtoul(argv[3], NULL, 10) };
	rings_create(&rig);
	scoped(cpu_drain_deinit) struct cpu_drain drain;
	cpu_drain_init(&drain, rig.rings, rig.ring_count, &queue,
		       (uint32_t)strtoul(argv[2], NULL, 10));
	run_rounds(&rig, &drain, strtoul(argv[4], NULL, 10));
	for (uint32_t i = 0; i < rig.ring_count; i++)
		free(rig.rings[i].header);
	free(rig.rings);
	if (rig.seen == rig.made && rig.seen_sum == rig.made_sum && !rig.faults)
		return 0;
	fprintf(stderr, "%" PRIu64 " of %" PRIu64 " records came out, %" PRIu64 " of them wrong\n",
		rig.seen, rig.made, rig.faults);
	return 1;
}
