/* Writes into a user ring, and sleeps while that is full. It needs no libc. */
#pragma once

#include <asm/errno.h>
#include <asm/unistd.h>

#include "bare.h"
#include "wire/user_ring.h"

#define USER_RING_NAP_NS 200000
#define USER_RING_PULSE_NS 300000000 /* A healthy reader beats more often than this. */

/* One for each thread. After a fork, give the child's its new tid. */
struct user_ring_producer {
	struct user_ring *ring; /* The whole memfd, mapped shared. */
	__u32 tid;
	__u32 shard; /* Where it writes, until it finds the shard locked. */
	/* How long to wait for a reader that lives but does not read. 0 never waits. */
	__u64 patience_ns;
};

static inline int user_ring_task_gone(__u32 tid)
{
	return raw_syscall(__NR_kill, tid, 0, 0, 0) == -ESRCH;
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
		raw_syscall(__NR_nanosleep, (long)nap, 0, 0, 0);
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
