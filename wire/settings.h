/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the collector tells the programs before it loads them, and the layout of their rings. */
#pragma once

#include "wire/records.h"

#define CPU_LIMIT 8192
#define NO_RING 0xffff /* For a CPU that -C leaves out. */
#define COUNTER_LIMIT 32
/* In place of a counter's index, as take_sample's cookie on the event of page faults. */
#define FAULTS_COOKIE COUNTER_LIMIT
#define COUNTER_NAME_SIZE 48
/*
 * No helper has this number: the loader makes its calls into calls of bpf_rdonly_cast(). If that
 * were declared as usual, libbpf would parse the kernel's types a second time at every start.
 */
#define PEEK_CAST_HELPER 0x7065656b

struct counter_name {
	char text[COUNTER_NAME_SIZE];
};

struct settings {
	__u64 ring_mask; /* The size of each CPU's ring, less one. */
	__u64 cgroup_id; /* Tasks at or below it are targets; or 0. */
	__u8 all;	 /* Every task is. */
	__u8 no_children;
	__u8 from_exec;	     /* The first targets are dormant until their exec. */
	__u8 restricted;     /* See struct recording. */
	__u8 own_tasks_only; /* Drop a task that the client could no longer ptrace. */
	__u32 page_size;
	__u32 client_uid, client_gid;
	__u16 ring_of_cpu[CPU_LIMIT];
};

/* Values in the map `wanted`, whose keys are ids in the collector's pid namespace. */
enum {
	WANTED_PROCESS = 1,
	WANTED_THREAD = 2,
	WANTED_NEVER = 4, /* Below a target, but the client may not see it, or is it. */
};

/*
 * A ring is this header, then a power of two of bytes, then RING_SLOT_LIMIT more: a slot that
 * starts near the end runs on into those, so that every record is in one piece. Measured, this
 * costs a syscall less than the kernel's ring buffer does, and needs no map for each CPU, whose
 * installation waits for an RCU grace period.
 */
struct ring_header {
	__u64 head;	      /* Bytes ever reserved. */
	__u64 copies_paid_at; /* When real time will have paid for the payloads put in it. */
	__u64 padding[6];
	__u64 tail; /* Bytes ever consumed; the collector's. */
	__u64 padding_after[7];
};

/*
 * A slot is a commit word and a record. Until its record is whole, the commit word is unlike
 * ring_commit_word(): the position tells it from the last lap's, and the secret from bytes that a
 * target chose.
 */
struct ring_slot {
	__u64 commit;
	struct record record;
};

#define RING_SLOT_LIMIT 16384
#define RING_SLOT_SIZE_BITS 16
#define PROCESS_RING_SIZE (4 << 20)

static inline __attribute__((always_inline)) __u64 ring_commit_word(__u64 secret, __u64 position,
								    __u64 slot_size)
{
	return ((position << RING_SLOT_SIZE_BITS) | slot_size) ^ secret;
}

/* The payload of RAW_TRACEPOINT, which the kernel's entry follows, and of RAW_TRACEPOINT_FORMAT. */
struct raw_tracepoint {
	__u64 index;
};

#define TRACEPOINT_SIZE_LIMIT 2048
