// SPDX-License-Identifier: MIT OR GPL-2.0-only
#include "retransmits.h"

#include "sockets.h"
#include "target.h"

#define SENDER_SLOT_COUNT 4096
#define SENDER_COUNT_MASK 0xffffffULL

const volatile bool tcp_is_checked = false;
__u64 missed_retransmits = 0;

/* A socket's id, with its count of retransmits at the last look in the low bits. */
static __u64 senders[SENDER_SLOT_COUNT];

/* What the socket's slot would hold after a look now. */
static __always_inline __u64 sender_now(__u64 sock, __u64 id)
{
	__u64 count = BPF_CORE_READ((struct tcp_sock *)sock, total_retrans);
	return (id & ~SENDER_COUNT_MASK) | (count & SENDER_COUNT_MASK);
}

__noinline int retransmits_are_unchanged(__u64 sock, __u64 id)
{
	return senders[id % SENDER_SLOT_COUNT] == sender_now(sock, id);
}

__noinline __u32 retransmits_count_missed(__u64 address, __u64 id, __u32 seen)
{
	struct sock *sock = (void *)address;
	if (BPF_CORE_READ(sock, sk_protocol) != IPPROTO_TCP ||
	    BPF_CORE_READ(sock, sk_type) != SOCK_STREAM)
		return 0;
	__u64 *slot = &senders[id % SENDER_SLOT_COUNT], before = *slot;
	__u64 now = *slot = sender_now(address, id);
	if ((now ^ before) > SENDER_COUNT_MASK || now <= before + seen || recording_paused)
		return 0;
	__sync_fetch_and_add(&missed_retransmits, now - before - seen);
	return now - before - seen;
}
