/*
 * A user ring: a sealed memfd that traced programs write records into, and only the writer reads.
 * This is its layout and its producer. It needs no libc.
 *
 * A ring has several shards. A producer locks one for each record, and moves to the next if it
 * finds its own locked, so any number of threads, processes and signal handlers can share a ring,
 * and one that dies in mid-record harms no other. Records keep their order within a shard.
 */
#pragma once

#include <asm/errno.h>
#include <asm/unistd.h>

#include "wire/records.h"

#define USER_RING_MAGIC 0x31474e4952435254ULL /* "TRCRING1" */
#define USER_RING_SHARD_LIMIT 60
#define USER_RING_HEADER_SIZE 8192
#define USER_RING_NAP_NS 200000
#define USER_RING_PULSE_NS 300000000 /* A healthy reader beats more often than this. */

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
	__u32 closed; /* The recording has ended. */
	__u64 heartbeat __attribute__((aligned(64)));
	__u64 given_up; /* One more than the heartbeat at which a producer ran out of patience. */
	__u64 lost;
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

/* One for each thread. After a fork, give the child's its new tid. */
struct user_ring_producer {
	struct user_ring *ring; /* The whole memfd, mapped shared. */
	__u32 tid;
	__u32 shard; /* Where it writes, until it finds the shard locked. */
	/* How long to wait for a reader that lives but does not read. 0 never waits. */
	__u64 patience_ns;
};

static inline long user_ring_syscall(long number, long first, long second)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second)
			 : "rcx", "r11", "memory");
	return number;
}

static inline int user_ring_task_gone(__u32 tid)
{
	return user_ring_syscall(__NR_kill, tid, 0) == -ESRCH;
}

static inline int user_ring_closed(const struct user_ring *ring)
{
	return (int)__atomic_load_n(&ring->closed, __ATOMIC_RELAXED);
}

static inline int user_ring_lock(struct user_ring_producer *producer)
{
	struct user_ring *ring = producer->ring;
	for (__u32 tries = 0; tries < ring->shape.shard_count; tries++) {
		__u32 nobody = 0;
		if (__atomic_compare_exchange_n(&ring->shards[producer->shard].owner, &nobody,
						producer->tid, 0, __ATOMIC_ACQUIRE,
						__ATOMIC_RELAXED))
			return 1;
		producer->shard = (producer->shard + 1) % ring->shape.shard_count;
	}
	return 0;
}

static inline void user_ring_unlock_dead(struct user_ring *ring)
{
	for (__u32 i = 0; i < ring->shape.shard_count; i++) {
		__u32 owner = __atomic_load_n(&ring->shards[i].owner, __ATOMIC_RELAXED);
		if (owner && user_ring_task_gone(owner))
			__atomic_compare_exchange_n(&ring->shards[i].owner, &owner, 0, 0,
						    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	}
}

static inline struct record *user_ring_try(struct user_ring_producer *producer, __u32 size)
{
	struct user_ring *ring = producer->ring;
	if (!user_ring_lock(producer)) {
		user_ring_unlock_dead(ring);
		if (!user_ring_lock(producer))
			return 0;
	}
	struct user_ring_shard *shard = &ring->shards[producer->shard];
	if (shard->head + size - shard->known_tail > ring->shape.shard_size)
		shard->known_tail = __atomic_load_n(&shard->tail, __ATOMIC_ACQUIRE);
	if (shard->head + size - shard->known_tail > ring->shape.shard_size) {
		__atomic_store_n(&shard->owner, 0, __ATOMIC_RELEASE);
		return 0;
	}
	return (struct record *)((char *)ring +
				 user_ring_offset(&ring->shape, producer->shard, shard->head));
}

/* No lock is held while waiting, so a process that is stopped here holds up no other. */
static __attribute__((noinline, unused)) struct record *
user_ring_wait(struct user_ring_producer *producer, __u32 size)
{
	struct user_ring *ring = producer->ring;
	__u64 last_beat = 0, silence_ns = 0;
	while (producer->patience_ns && !user_ring_closed(ring)) {
		__u64 beat = __atomic_load_n(&ring->heartbeat, __ATOMIC_RELAXED);
		if (__atomic_load_n(&ring->given_up, __ATOMIC_RELAXED) == beat + 1)
			break;
		silence_ns = beat == last_beat ? silence_ns + USER_RING_NAP_NS : 0;
		last_beat = beat;
		if (silence_ns > producer->patience_ns ||
		    (silence_ns > USER_RING_PULSE_NS && user_ring_task_gone(ring->reader_pid)))
			__atomic_store_n(&ring->given_up, beat + 1, __ATOMIC_RELAXED);

		long nap[2] = { 0, USER_RING_NAP_NS };
		user_ring_syscall(__NR_nanosleep, (long)nap, 0);
		struct record *record = user_ring_try(producer, size);
		if (record)
			return record;
	}
	__atomic_fetch_add(&ring->lost, 1, __ATOMIC_RELAXED);
	return 0;
}

/*
 * Locks a shard and gives room for a record of at most `size` bytes, header included: a multiple of
 * 8, up to record_limit. NULL, with a loss counted, if there is none and the reader has finished,
 * died or outlasted the patience. Take the record's time after this call.
 */
static inline struct record *user_ring_begin(struct user_ring_producer *producer, __u32 size)
{
	struct record *record = user_ring_try(producer, size);
	return __builtin_expect(!!record, 1) ? record : user_ring_wait(producer, size);
}

/* Publishes the record, whose header is filled in; its size may be less than what was asked. */
static inline void user_ring_commit(struct user_ring_producer *producer,
				    const struct record *record)
{
	struct user_ring_shard *shard = &producer->ring->shards[producer->shard];
	__atomic_store_n(&shard->head, shard->head + record->size, __ATOMIC_RELEASE);
	__atomic_store_n(&shard->owner, 0, __ATOMIC_RELEASE);
}
