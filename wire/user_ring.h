/*
 * A user ring: a sealed memfd that traced programs write records into, and only the writer reads.
 * This is its layout.
 *
 * A ring has several shards. A producer locks one for each record, and moves to the next if it
 * finds its own locked, so any number of threads, processes and signal handlers can share a ring,
 * and one that dies in mid-record harms no other. Records keep their order within a shard.
 */
#pragma once

#include "wire/records.h"

#define USER_RING_MAGIC 0x31474e4952435254ULL /* "TRCRING1" */
#define USER_RING_SHARD_LIMIT 60
#define USER_RING_HEADER_SIZE 8192
#define USER_RING_NOT_YET 2 /* Producers are in place before the recording begins. */

struct user_ring_shape {
	__u32 shard_count;
	__u32 shard_size;   /* A power of two. */
	__u32 record_limit; /* A multiple of 8, at most half of shard_size. */
};

/* head and tail count bytes since the start. Each side has a cache line to itself. */
struct user_ring_shard {
	__u64 head __attribute__((aligned(64)));
	__u64 known_tail; /* The producers' copy, to spare them the reader's line. */
	__u32 owner;	  /* The thread that has the lock, or 0. */
	__u64 tail __attribute__((aligned(64)));
};

struct user_ring {
	__u64 magic;
	struct user_ring_shape shape;
	__u32 closed; /* 1 once the recording has ended, or USER_RING_NOT_YET. */
	__u64 heartbeat __attribute__((aligned(64)));
	__u64 given_up; /* One more than the heartbeat at which a producer ran out of patience. */
	__u64 lost;
	/* Bytes of stack that hooks may have BPF copy before the next heartbeat, if above 0. */
	__s64 capture_room;
	__u32 reader_pid;
	__u32 last_token; /* For producers that number themselves, in place of using their tid. */
	__u8 trap[8];	  /* See wire/hook_trap.h. Zeros if the program cannot take a breakpoint. */
	struct user_ring_shard shards[USER_RING_SHARD_LIMIT];
};

_Static_assert(sizeof(struct user_ring) <= USER_RING_HEADER_SIZE, "the shards' data follows");

/* A record runs on past its shard's end instead of wrapping, so each shard has that much to spare.
 */
static inline __u64 user_ring_offset(const struct user_ring_shape *shape, __u32 shard,
				     __u64 position)
{
	return USER_RING_HEADER_SIZE + (__u64)shard * (shape->shard_size + shape->record_limit) +
	       (position & (shape->shard_size - 1));
}

static inline __u64 user_ring_size(const struct user_ring_shape *shape)
{
	return user_ring_offset(shape, shape->shard_count, 0);
}

static inline int user_ring_closed(const struct user_ring *ring)
{
	return (int)__atomic_load_n(&ring->closed, __ATOMIC_RELAXED);
}
