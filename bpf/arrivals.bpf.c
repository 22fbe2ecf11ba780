// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * When bytes arrived in a socket, which keeps no such time itself. Nothing says whose a socket is
 * before it is accepted, so these programs note every socket's, and only a target's are ever read.
 */
#include "peek.h"
#include "sockets.h"
#include "transfers.h"

#define ARRIVAL_SLOT_BITS 13

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sk_buff {
	char cb[48];
};

struct tcp_skb_cb {
	__u32 seq, end_seq;
};

#pragma clang attribute pop

/* A socket that shares its slot with a busier one goes without. */
struct arrival {
	__u64 byte; /* The socket, and the position of its first unread byte. */
	__u64 time;
};

static struct arrival arrivals[1 << ARRIVAL_SLOT_BITS];

static __always_inline struct arrival *arrival_slot(__u64 sock)
{
	return &arrivals[sock * 0x9e3779b97f4a7c15ULL >> (64 - ARRIVAL_SLOT_BITS)];
}

static __always_inline __u64 arrival_byte(__u64 sock, __u32 position)
{
	return sock ^ (__u64)position << 32;
}

/* The verifier allows no arithmetic on a pointer. */
static __always_inline __u64 address_of(const struct sock *sock)
{
	return PEEK(*(__u64 *)&sock);
}

static __always_inline void tcp_arrival_note(const struct sock *sock)
{
	const struct tcp_sock *tcp = bpf_skc_to_tcp_sock((void *)sock);
	if (!tcp)
		return;
	__u64 address = address_of(sock), byte = arrival_byte(address, tcp->copied_seq);
	struct arrival *slot = arrival_slot(address);
	if (slot->byte != byte)
		*slot = (struct arrival){ byte, bpf_ktime_get_ns() };
}

SEC("tp_btf/sk_data_ready")
int BPF_PROG(on_data_ready, const struct sock *sock)
{
	__u32 queued = sock->sk_receive_queue.qlen;
	if (!queued || sock->sk_type != SOCK_STREAM)
		return 0;
	if (sock->sk_protocol == IPPROTO_TCP) {
		tcp_arrival_note(sock);
	} else if (queued == 1) {
		__u64 address = address_of(sock);
		*arrival_slot(address) = (struct arrival){ address, bpf_ktime_get_ns() };
	}
	return 0;
}

/* Before Linux 6.3 there is only this, which sees acknowledgements too, and no Unix socket. */
SEC("tp_btf/tcp_probe")
int BPF_PROG(on_tcp_segment, const struct sock *sock, const struct sk_buff *segment)
{
	struct tcp_skb_cb *control = (void *)segment->cb;
	if (BPF_CORE_READ(control, seq) != BPF_CORE_READ(control, end_seq))
		tcp_arrival_note(sock);
	return 0;
}

__noinline __u32 arrival_take(__u64 sock, __u32 position, __u64 now)
{
	struct arrival *slot = arrival_slot(sock);
	__u64 time = slot->time;
	/* A call that reads up to the peer's FIN takes one more sequence number than bytes. */
	if ((slot->byte != arrival_byte(sock, position) &&
	     slot->byte != arrival_byte(sock, position - 1)) ||
	    time > now)
		return 0;
	slot->byte = 0;
	__u64 microseconds = (now - time) / 1000;
	return microseconds >> 32 ? ~0U : microseconds;
}
