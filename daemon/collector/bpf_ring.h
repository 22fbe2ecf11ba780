/* The collector's end of one of bpf/ring.h's rings. One thread reads it at a time. */
#pragma once

#include "base/util.h"
#include "wire/settings.h"
#include "wire/stack_records.h"

/* Until the ring is read as far as `end`, it may have more records of this time. */
struct ring_hold {
	uint64_t time, end;
};

struct bpf_ring {
	struct ring_header *header;
	uint64_t mask, secret;
	uint64_t last_time; /* Of the last record taken. */
	bool emptied;	    /* By the last reading. */
	/* Overlapping holds are joined, but not to the oldest, which could then last for ever. */
	struct ring_hold oldest_hold, later_holds;
};

/* One pass over what a ring held when the pass began. */
struct ring_reading {
	struct bpf_ring *ring;
	uint64_t head, tail, released;
	/* The record at the tail. Its size is rounded up to 8, and 0 if it was discarded. */
	const struct record *record;
	size_t size, slot_size;
};

static inline uint64_t bpf_ring_backlog(const struct bpf_ring *ring)
{
	return __atomic_load_n(&ring->header->head, __ATOMIC_ACQUIRE) - ring->header->tail;
}

static inline struct ring_reading ring_reading_begin(struct bpf_ring *ring)
{
	uint64_t tail = ring->header->tail;
	return (struct ring_reading){ ring, tail + bpf_ring_backlog(ring), tail, tail };
}

/* False at the head, or at a record that is still being written. */
static inline bool ring_reading_peek(struct ring_reading *reading)
{
	const struct bpf_ring *ring = reading->ring;
	if (reading->tail == reading->head)
		return false;
	const struct ring_slot *slot =
		(const void *)((const char *)(ring->header + 1) + (reading->tail & ring->mask));
	reading->slot_size = __atomic_load_n(&slot->commit, __ATOMIC_ACQUIRE) ^
			     ring_commit_word(ring->secret, reading->tail, 0);
	if (reading->slot_size >> RING_SLOT_SIZE_BITS)
		return false;
	size_t size = MIN(slot->record.size, reading->slot_size - sizeof(slot->commit));
	reading->record = &slot->record;
	reading->size = size < sizeof(slot->record) ? 0 : ALIGN_UP(size, 8);
	return true;
}

/* The padding is stale bytes of this recording; it reaches no file. */
static inline void ring_reading_copy(struct ring_reading *reading, struct record *to)
{
	reading->ring->last_time = reading->record->time;
	__builtin_memcpy(to, reading->record, reading->size);
	to->size = (uint32_t)reading->size;
}

static inline void ring_holds_expire(struct bpf_ring *ring, uint64_t tail)
{
	if (ring->oldest_hold.end > tail)
		return;
	ring->oldest_hold =
		ring->later_holds.end > tail ? ring->later_holds : (struct ring_hold){ 0 };
	ring->later_holds = (struct ring_hold){ 0 };
}

/* For a discarded record, in place of the copy. */
static inline void ring_reading_skip(struct ring_reading *reading)
{
	if (reading->record->kind != RAW_STACK_HOLD)
		return;
	const struct raw_stack_hold *record = (const void *)reading->record;
	struct bpf_ring *ring = reading->ring;
	ring_holds_expire(ring, reading->tail);
	struct ring_hold *hold = ring->oldest_hold.end ? &ring->later_holds : &ring->oldest_hold;
	hold->time = hold->end ? MIN(hold->time, record->header.time) : record->header.time;
	hold->end = MAX(hold->end, record->end);
}

static inline void ring_reading_release(struct ring_reading *reading)
{
	reading->released = reading->tail;
	__atomic_store_n(&reading->ring->header->tail, reading->tail, __ATOMIC_RELEASE);
}

static inline void ring_reading_advance(struct ring_reading *reading)
{
	reading->tail += reading->slot_size;
	/* Each store takes the cache line from the producer, so they are few. */
	if (reading->tail - reading->released > reading->ring->mask / 8)
		ring_reading_release(reading);
}

static inline void ring_reading_end(struct ring_reading *reading)
{
	if (reading->tail != reading->released)
		ring_reading_release(reading);
	reading->ring->emptied = reading->tail == reading->head;
	ring_holds_expire(reading->ring, reading->tail);
}

/* The time from which records may still come, as far as the last reading can tell. */
static inline uint64_t bpf_ring_horizon(const struct bpf_ring *ring)
{
	uint64_t horizon = ring->emptied ? UINT64_MAX : ring->last_time;
	if (ring->oldest_hold.end)
		horizon = MIN(horizon, ring->oldest_hold.time);
	if (ring->later_holds.end)
		horizon = MIN(horizon, ring->later_holds.time);
	return horizon;
}
