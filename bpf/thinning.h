/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * When records come faster than the writer takes them, a CPU's ring fills. Before it overflows, the
 * most numerous events are only added up for each thread, so that totals stay right and the rare
 * events still find room.
 */
#pragma once

#include "target.h"

/* How many sixteenths of the ring must be in use. What tells the least is thinned first. */
enum crowding {
	CROWDED_FOR_SHORT_CALLS = 12,
	CROWDED_FOR_SWITCHES = 13,
	CROWDED_FOR_ALL = 14, /* The rest is for samples, and for what cannot be added up. */
};

static __always_inline bool ring_is_crowded(enum crowding level)
{
	__u32 index = settings.ring_of_cpu[bpf_get_smp_processor_id() % CPU_LIMIT];
	const volatile struct ring_header *ring = bpf_map_lookup_elem(&cpu_rings, &index);
	if (!ring)
		return false;
	/* Read in this order, a head that is already stale can only give too little. */
	__u64 head = ring->head;
	return (__s64)(head - ring->tail) > (__s64)(settings.ring_mask / 16 * level);
}

/* Whether the call that is returning has been added up, and so needs no record. */
int syscall_thin(struct target *target, long ret, __u64 duration);

/*
 * The same for a thread's change to this enum task_state. Only the first starts the thinning,
 * which lasts until the collector's next pass or the end of a long wait.
 */
int switch_thin(struct target *target, __u64 time, __u64 state);
int wakeup_thin(struct target *target, __u64 time);
int turn_thin(struct target *target, __u64 time, __u64 state);

/* Writes the thread's sums, and has its switches recorded one by one again. */
int thinned_switches_flush(struct target *target, __u64 now);
/* Writes all sums of the current thread, if there is room. */
int own_sums_flush(struct target *target, __u64 now);
/* Writes them for the last time, as it exits. */
int sums_close(struct target *target, __u64 now);

static __always_inline bool switches_are_thinned(const struct target *target)
{
	return target->turn.thinned;
}
