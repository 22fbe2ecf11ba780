/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's sockets, as far as several programs look into them. */
#pragma once

#include <linux/in.h>

#include "kernel.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct in6_addr {
	__u8 unread[16];
};

struct sock_common {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num, skc_family;
	unsigned char skc_state;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct sk_buff_head {
	__u32 qlen;
};

struct sock {
	struct sock_common __sk_common;
	struct sk_buff_head sk_receive_queue;
	struct {
		int counter;
	} sk_drops;
	int sk_err;
	__u16 sk_type, sk_protocol;
	__u32 sk_ack_backlog, sk_max_ack_backlog;
	struct socket *sk_socket;
	struct pid *sk_peer_pid;
};

struct tcp_sock {
	__u32 copied_seq, write_seq, total_retrans, data_segs_out;
	/* In microseconds. */
	__u64 tcp_mstamp;      /* Now. */
	__u64 first_tx_mstamp; /* When the first in flight, or the last answered, was sent. */
};

struct socket {
	struct file *file;
	struct sock *sk;
};

#pragma clang attribute pop
