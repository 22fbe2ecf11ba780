/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Writing records. Safe in every context, NMI included, and while preempted.
 *
 * Loading is most of a recording's start. The verifier goes through a global function once for each
 * program, and through an inlined one once for each path to each use. So in all of bpf/, what is
 * long or branches much is a global function; its pointers may be NULL as far as the verifier
 * knows.
 */
#pragma once

#include "kernel.h"
#include "wire/settings.h"
#include "wire/target_state.h"

#define RING_NO_ROOM (~0ULL)

struct ring_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	/* The collector makes these maps itself, with other values for both. */
	__uint(value_size, sizeof(struct ring_header));
	__uint(max_entries, 1);
};

struct doorbell_map {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PAGE_SIZE);
};

/* The births and deaths of tasks have a ring of their own, so that nothing crowds them out. */
extern struct ring_map cpu_rings SEC(".maps"), process_ring SEC(".maps");
extern struct doorbell_map doorbell SEC(".maps");

extern const volatile struct settings settings;
extern __u64 ring_secret;
extern __u64 lost_records[RECORD_KIND_LIMIT];

/* What record_begin() leaves for record_commit(). */
struct ticket {
	__u64 commit;
	__u64 wake; /* Not a bool: making one is a branch, and doubles the verifier's paths. */
};

static __always_inline void record_count_lost(__u32 kind)
{
	__sync_fetch_and_add(&lost_records[kind % RECORD_KIND_LIMIT], 1);
}

/* Moves the head past a slot, and gives where it was. Under contention, tries for a while. */
__u64 ring_claim(struct ring_header *ring, __u64 mask, __u64 slot_size);

static __always_inline void *ring_reserve(struct ring_header *ring, __u64 mask,
					  struct ticket *ticket, __u32 kind, __u64 size)
{
	__u64 slot_size = (sizeof(__u64) + size + 7) & ~7ULL;
	__u64 head = *(volatile __u64 *)&ring->head, used = head - *(volatile __u64 *)&ring->tail;
	if (used + slot_size > mask + 1 ||
	    __sync_val_compare_and_swap(&ring->head, head, head + slot_size) != head) {
		head = ring_claim(ring, mask, slot_size);
		if (head == RING_NO_ROOM) {
			record_count_lost(kind);
			return NULL;
		}
		used = head - *(volatile __u64 *)&ring->tail;
	}
	/* The collector is woken each time that another eighth of the ring fills. */
	ticket->wake = (used ^ (used + slot_size)) & ~(mask >> 3);
	ticket->commit = ring_commit_word(ring_secret, head, slot_size);
	struct ring_slot *slot = (void *)(ring + 1) + (head & mask & ~7ULL);
	slot->record.kind = kind;
	slot->record.size = size;
	return &slot->record;
}

static __always_inline void record_fill(struct record *record, const struct target *target,
					__u32 cpu, __u64 time)
{
	record->time = time;
	record->pid = target->pid;
	record->tid = target->tid;
	record->cpu = cpu;
}

/* Together they take one slot of the stack, of which the deepest callers have none to spare. */
struct ring_place {
	__u32 ring, cpu;
};

static __always_inline struct ring_header *ring_of_this_cpu(struct ring_place *ret)
{
	ret->cpu = bpf_get_smp_processor_id();
	ret->ring = settings.ring_of_cpu[ret->cpu % CPU_LIMIT];
	return bpf_map_lookup_elem(&cpu_rings, &ret->ring);
}

/*
 * Room for a record of `size` bytes, header included, at most RING_SLOT_LIMIT - 16. The header is
 * filled in; the rest is not zeroed. Its size may be lowered afterwards. NULL, and a counted loss,
 * if the ring is full. Every path must then commit or discard it, or the ring stops for good.
 */
static __always_inline void *record_begin(struct ticket *ticket, const struct target *target,
					  __u32 kind, __u64 time, __u64 size)
{
	struct ring_place place;
	struct ring_header *ring = ring_of_this_cpu(&place);
	if (!ring)
		return NULL;
	struct record *record = ring_reserve(ring, settings.ring_mask, ticket, kind, size);
	if (record)
		record_fill(record, target, place.cpu, time);
	return record;
}

/* The same in the ring that all CPUs share, whose records sources observe. */
static __always_inline void *process_record_begin(struct ticket *ticket,
						  const struct target *target, __u32 kind,
						  __u64 time, __u64 size)
{
	__u32 key = 0;
	struct ring_header *ring = bpf_map_lookup_elem(&process_ring, &key);
	if (!ring)
		return NULL;
	struct record *record = ring_reserve(ring, PROCESS_RING_SIZE - 1, ticket, kind, size);
	if (record)
		record_fill(record, target, bpf_get_smp_processor_id(), time);
	return record;
}

/* Makes the collector start a round now. */
static __always_inline void collector_wake(void)
{
	__u64 nothing = 0;
	bpf_ringbuf_output(&doorbell, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

static __always_inline void record_commit(const struct ticket *ticket, void *record)
{
	store_release((__u64 *)record - 1, ticket->commit);
	if (ticket->wake)
		collector_wake();
}

static __always_inline void record_discard(const struct ticket *ticket, void *record)
{
	((struct record *)record)->size = 0;
	record_commit(ticket, record);
}

/* A record type: the header, an event's fields, and what else is listed. */
#define RECORD_OF(name, ...)               \
	struct {                           \
		struct record header;      \
		struct event_##name event; \
		__VA_ARGS__                \
	}

/* The value of a TEXT or DATA field whose bytes are in this member of the record. */
#define SPAN_OF(record, member, size) \
	RECORD_SPAN(__builtin_offsetof(typeof(*(record)), member), (size))
