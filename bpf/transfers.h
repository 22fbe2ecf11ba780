/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Copies the bytes that a system call moved through a socket, in which the writer finds requests.
 */
#pragma once

#include "target.h"

#define ADDRESS_SIZE_LIMIT 28 /* struct sockaddr_in6 */

extern const volatile bool transfers_wanted;
extern const volatile struct transfer_rule transfer_rules[SYSCALL_ARCH_SPAN];
/* Pieces that were not recorded, of any socket. */
extern __u32 pieces_missed;

/* Of the call that the thread has entered. */
static __always_inline const volatile struct transfer_rule *
transfer_rule(const struct target *target)
{
	return &transfer_rules[target->syscall_nr % SYSCALL_ARCH_SPAN];
}

static __always_inline bool call_transfers(const struct target *target)
{
	return transfers_wanted && target->syscall_nr < SYSCALL_ARCH_SPAN &&
	       transfer_rule(target)->method;
}

/* For a call of which call_transfers() holds. time and file are those of its record, or 0. */
int transfer_enter(struct target *target);
int transfer_exit(struct target *target, long ret, __u64 time, __u64 file);

int socket_end_write(struct target *target, __u64 time, __u64 file, __u64 ending);
/* Writes the pieces of what target->transfer describes. */
int pieces_write(struct target *target);
int piece_write(struct target *target, __u64 from, __u64 size, __u32 flags);

/* Says whose the next datagram is. */
static __always_inline void address_write(struct target *target, __u64 address, __u32 size)
{
	piece_write(target, address, size < ADDRESS_SIZE_LIMIT ? size : ADDRESS_SIZE_LIMIT,
		    PIECE_ADDRESS);
}

/* How long the socket's next byte, at that position if it is TCP's, has lain there; or 0. */
__u32 arrival_take(__u64 sock, __u32 position, __u64 now);
