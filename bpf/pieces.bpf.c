// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Cuts a call's buffers into records. Its start and its end are always copied. What lies between is
 * copied from a budget, so that bulk traffic neither slows the target nor crowds out other events.
 */
#include "thinning.h"
#include "transfers.h"

#define HEAD_SIZE 1024	       /* Of a call that turns the conversation around, */
#define LATER_HEAD_SIZE 256    /* and of one that goes on in the same direction. */
#define DATAGRAM_HEAD_SIZE 288 /* DNS's header and the longest question. */
#define TAIL_SIZE 32
#define CALL_SIZE_LIMIT (256 << 10)
#define BUDGET_NS_PER_BYTE 16 /* 60 MiB a second, on each CPU. */
#define BUDGET_BURST_NS 250000000
#define STEP_LIMIT 4096

/* struct mmsghdr, which starts with a struct msghdr. */
struct message_header {
	__u64 name;
	__u32 name_size;
	__u64 vectors, vector_count, control, control_size, flags;
	__u32 size;
};

__u32 pieces_missed = 0;

/* How much of the start of the call is copied. */
__noinline __u32 head_size(struct transfer_walk *walk)
{
	if (!walk)
		return 0;
	__u32 total = walk->origin.total;
	if (walk->flags & PIECE_DATAGRAM)
		return DATAGRAM_HEAD_SIZE;
	bool goes_on = walk->last_file == walk->origin.file && walk->last_flags == walk->flags;
	__u32 size = goes_on ? LATER_HEAD_SIZE : HEAD_SIZE;
	if (total <= size + TAIL_SIZE)
		return total;
	__u32 index = settings.ring_of_cpu[bpf_get_smp_processor_id() % CPU_LIMIT];
	struct ring_header *ring = bpf_map_lookup_elem(&cpu_rings, &index);
	if (!ring || ring->head - ring->tail > settings.ring_mask / 2)
		return size;
	__u64 paid_at = ring->copies_paid_at > walk->time ? ring->copies_paid_at : walk->time;
	if (paid_at > walk->time + BUDGET_BURST_NS)
		return size;
	size = total < CALL_SIZE_LIMIT ? total : CALL_SIZE_LIMIT;
	/* If a probe is preempted here, another call goes unpaid for, which does no harm. */
	ring->copies_paid_at = paid_at + size * BUDGET_NS_PER_BYTE;
	return size;
}

/* Bytes that cannot be read become part of the gap before the next piece. */
__noinline int piece_write(struct target *target, __u64 from, __u64 size, __u32 flags)
{
	if (!target || size > PIECE_SIZE_LIMIT)
		return 0;
	const struct transfer_walk *walk = &target->transfer;
	struct ticket ticket;
	struct raw_piece *piece = NULL;
	if (ring_is_crowded(CROWDED_FOR_ALL))
		record_count_lost(RAW_PIECE);
	else
		piece = record_begin(&ticket, target, RAW_PIECE, walk->time, sizeof(*piece) + size);
	if (!piece) {
		__sync_fetch_and_add(&pieces_missed, 1);
		return 0;
	}
	piece->origin = walk->origin;
	piece->offset = walk->offset;
	piece->size = size;
	piece->flags = walk->flags | walk->after_poll | flags;
	if (bpf_probe_read_user(piece->bytes, size, (void *)from)) {
		piece->offset += size;
		piece->size = 0;
	}
	record_commit(&ticket, piece);
	return 0;
}

static __always_inline bool message_next(struct target *target, struct transfer_walk *walk)
{
	struct message_header message;
	/* The size of a lone message is the call's result, and has been set. */
	bool is_lone = walk->origin.total && !walk->offset;
	if (!walk->messages_left ||
	    bpf_probe_read_user(&message, __builtin_offsetof(struct message_header, control),
				(void *)walk->messages))
		return false;
	if (!is_lone)
		bpf_probe_read_user(&walk->origin.total, sizeof(message.size),
				    &((struct message_header *)walk->messages)->size);
	walk->messages_left--;
	walk->messages += sizeof(message);
	walk->vectors = message.vectors;
	walk->vectors_left = message.vector_count;
	walk->offset = walk->bytes_left = 0;
	walk->head_end = head_size(walk);
	if (walk->flags & PIECE_DATAGRAM && message.name)
		address_write(target, message.name, message.name_size);
	return true;
}

static __always_inline bool vector_next(struct transfer_walk *walk)
{
	struct {
		__u64 base, size;
	} vector;
	if (bpf_probe_read_user(&vector, sizeof(vector), (void *)walk->vectors))
		return false;
	__u32 left = walk->origin.total - walk->offset;
	walk->vectors += sizeof(vector);
	walk->vectors_left--;
	walk->base = vector.base;
	walk->bytes_left = vector.size < left ? vector.size : left;
	return true;
}

static __always_inline void bytes_pass(struct target *target, struct transfer_walk *walk)
{
	__u32 offset = walk->offset, tail = walk->origin.total - TAIL_SIZE;
	bool skips = offset >= walk->head_end && offset < tail;
	__u32 size = skips ? tail - offset : walk->head_end - offset;
	/* In the tail, that subtraction has wrapped around or given 0. */
	if (!skips && size - 1 >= PIECE_SIZE_LIMIT)
		size = PIECE_SIZE_LIMIT;
	if (size > walk->bytes_left)
		size = walk->bytes_left;
	if (!skips)
		piece_write(target, walk->base, size, 0);
	walk->base += size;
	walk->offset += size;
	walk->bytes_left -= size;
}

/* Nonzero at the end. A function of its own, so that the verifier goes through it once. */
__noinline int walk_step(struct target *target)
{
	if (!target)
		return 1;
	struct transfer_walk *walk = &target->transfer;
	if (walk->bytes_left)
		bytes_pass(target, walk);
	else if (walk->vectors_left && walk->offset < walk->origin.total)
		return !vector_next(walk);
	else
		return !message_next(target, walk);
	return walk->offset == walk->origin.total && !walk->messages_left;
}

static long walk_loop(__u32 index, struct target **target)
{
	return walk_step(*target) != 0;
}

__noinline int pieces_write(struct target *target)
{
	if (!target)
		return 0;
	struct transfer_walk *walk = &target->transfer;
	walk->offset = 0;
	if (walk->bytes_left || walk->vectors_left)
		walk->head_end = head_size(walk);
	if (!walk_step(target))
		bpf_loop(STEP_LIMIT, walk_loop, &target, 0);
	if (walk->offset < walk->origin.total) {
		walk->offset = walk->origin.total;
		piece_write(target, 0, 0, 0);
	}
	return 0;
}
