// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* TCP's troubles on the targets' sockets: segments sent again, failed connections, full queues. */
#include <linux/magic.h>

#include "cpu_state.h"
#include "outside.h"

#define AF_INET6 10
#define TCP_SYN_SENT 2
#define TCP_CLOSE 7
#define TCP_LISTEN 10
#define TCP_CA_LOSS 4
#define LISTENER_SLOT_COUNT 256

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct in6_addr {
	__u8 unread[16];
};

struct sock_common {
	__u32 skc_daddr;
	__u16 skc_dport, skc_family;
	unsigned char skc_state;
	struct in6_addr skc_v6_daddr;
};

struct socket {
	struct file *file;
	struct sock *sk;
};

struct sock {
	struct sock_common __sk_common;
	struct {
		int counter;
	} sk_drops;
	int sk_err;
	__u32 sk_ack_backlog, sk_max_ack_backlog;
	struct socket *sk_socket;
};

struct inet_connection_sock {
	__u32 icsk_rto;
	__u8 icsk_ca_state : 5;
};

#pragma clang attribute pop

/* As of the last accept from each listening socket. */
struct listener {
	__u64 id, time;
	__u32 drops;
};

static struct listener listeners[LISTENER_SLOT_COUNT];

/* These run in whatever task an interrupt finds. A socket is a target's if one has described it. */
static __always_inline int retry_emit(struct sock *sock, __u32 timeout_ticks, __u32 error)
{
	struct file *file = BPF_CORE_READ(sock, sk_socket, file);
	if (!file || recording_paused || recording_stopped)
		return 0;
	__u64 user = file_user(file_id(file));
	if (!user)
		return 0;
	const struct target process = { .pid = user >> 32 };
	struct ticket ticket;
	struct raw_tcp_retry *record =
		record_begin(&ticket, &process, RAW_TCP_RETRY, bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return 0;
	struct sock_common *common = &sock->__sk_common;
	record->thread = user;
	record->connecting = common->skc_state == TCP_SYN_SENT;
	record->error = error;
	record->timeout_ticks = timeout_ticks;
	record->family = common->skc_family;
	record->port = common->skc_dport;
	if (record->family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr))
		bpf_core_read(record->address, 16, &common->skc_v6_daddr);
	else
		bpf_core_read(record->address, 4, &common->skc_daddr);
	record_commit(&ticket, record);
	return 0;
}

SEC("tp_btf/tcp_retransmit_skb")
int BPF_PROG(on_retransmit, struct sock *sock)
{
	struct inet_connection_sock *connection = (void *)address_of(sock);
	struct cpu_state *cpu = cpu_state();
	/* The timeout is doubled only after this. */
	bool timed_out = cpu && cpu->soft == 1 + INTERRUPT_TIMER &&
			 (BPF_CORE_READ_BITFIELD_PROBED(connection, icsk_ca_state) == TCP_CA_LOSS);
	return retry_emit(sock, timed_out ? BPF_CORE_READ(connection, icsk_rto) : 0, 0);
}

/* A connect() that does not block leaves its error here, where no syscall's result shows it. */
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_connection_state, struct sock *sock, int old, int new)
{
	return old == TCP_SYN_SENT && new == TCP_CLOSE && sock->sk_err
		       ? retry_emit(sock, 0, sock->sk_err)
		       : 0;
}

__noinline int accept_queue_check(struct target *target, __u64 address, __u64 id, __u64 time)
{
	struct file *file = (void *)address;
	if (!target || BPF_CORE_READ(file, f_inode, i_sb, s_magic) != SOCKFS_MAGIC)
		return 0;
	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock *sock = BPF_CORE_READ(socket, sk);
	if (BPF_CORE_READ(sock, __sk_common.skc_state) != TCP_LISTEN)
		return 0;
	struct listener *slot = &listeners[id % LISTENER_SLOT_COUNT];
	struct listener now = { id, time, BPF_CORE_READ(sock, sk_drops.counter) }, before = *slot;
	*slot = now;
	if (before.id != id)
		before = (struct listener){ id, target->since, now.drops };
	/* A full queue holds one more than its backlog, and one has just been taken. */
	__u32 backlog = BPF_CORE_READ(sock, sk_max_ack_backlog);
	__s32 drops = now.drops - before.drops;
	if (drops <= 0 && (!backlog || BPF_CORE_READ(sock, sk_ack_backlog) < backlog))
		return 0;

	struct ticket ticket;
	RECORD_OF(accept_queue, __u64 name;) * record;
	record = record_begin(&ticket, target, EVENT_accept_queue, time, sizeof(*record));
	if (!record)
		return 0;
	record->event = (struct event_accept_queue){ 0, backlog, drops > 0 ? drops : 0,
						     time > before.time ? time - before.time : 0 };
	record->name = id;
	record_commit(&ticket, record);
	return 0;
}
