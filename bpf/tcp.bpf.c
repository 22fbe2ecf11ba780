// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* TCP's troubles on the targets' sockets: segments sent again, failed connections, full queues. */
#include <linux/magic.h>

#include "cpu_state.h"
#include "outside.h"
#include "retransmits.h"
#include "sockets.h"
#include "switches.h"

#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define TCP_CLOSE 7
#define TCP_LISTEN 10
#define TCP_CA_LOSS 4
#define ICSK_TIME_LOSS_PROBE 5
#define LISTENER_SLOT_COUNT 256
#define RESTORED_SYN_LIMIT 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inet_connection_sock {
	__u32 icsk_rto;
	__u8 icsk_ca_state : 5;
	__u8 icsk_pending;
};

struct sk_buff {
	char cb[48];
};

struct tcp_skb_cb {
	__u16 tcp_gso_segs;
};

#pragma clang attribute pop

/* As of the last accept from each listening socket. */
struct listener {
	__u64 id, time;
	__u32 drops;
};

static struct listener listeners[LISTENER_SLOT_COUNT];

/* These run in whatever task an interrupt finds. A socket is a target's if one has described it. */
static __always_inline __u64 target_socket_id(struct sock *sock)
{
	struct file *file = BPF_CORE_READ(sock, sk_socket, file);
	__u64 id = file ? file_id(file) : 0;
	return id && file_user(id) ? id : 0;
}

struct retry {
	__u32 timeout_ticks, probe_us, error;
	bool restored;
};

__noinline int retry_emit(__u64 sock, __u64 id, const struct retry *retry)
{
	__u64 user = file_user(id);
	if (!retry || !user || recording_paused || recording_stopped)
		return 0;
	const struct target process = { .pid = user >> 32 };
	struct ticket ticket;
	struct raw_tcp_retry *record =
		record_begin(&ticket, &process, RAW_TCP_RETRY, bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return 0;
	struct sock_common *common = (void *)sock;
	record->thread = user;
	record->restored = retry->restored;
	record->connecting = retry->restored || BPF_CORE_READ(common, skc_state) == TCP_SYN_SENT;
	record->error = retry->error;
	record->timeout_ticks = retry->timeout_ticks;
	record->probe_us = retry->probe_us;
	record->family = BPF_CORE_READ(common, skc_family);
	record->port = BPF_CORE_READ(common, skc_dport);
	if (record->family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr))
		bpf_core_read(record->address, 16, &common->skc_v6_daddr);
	else
		bpf_core_read(record->address, 4, &common->skc_daddr);
	record_commit(&ticket, record);
	return 0;
}

/* Only of a SYN can the timeout be told afterwards. */
__noinline int retransmits_check(__u64 sock, __u64 id, __u32 seen)
{
	__u32 missed = retransmits_count_missed(sock, id, seen);
	if (!missed || BPF_CORE_READ((struct tcp_sock *)sock, data_segs_out))
		return 0;
	__u8 state = BPF_CORE_READ((struct sock_common *)sock, skc_state);
	if (state != TCP_SYN_SENT && state != TCP_ESTABLISHED)
		return 0;
	const struct retry retry = { .restored = true };
	for (__u32 i = 0; i < missed && i < RESTORED_SYN_LIMIT; i++)
		retry_emit(sock, id, &retry);
	return 0;
}

/* How long the timer that has just sent a segment again had waited. */
static __always_inline struct retry timer_waited(__u64 address)
{
	struct inet_connection_sock *connection = (void *)address;
	struct tcp_sock *tcp = (void *)address;
	/* The timeout is doubled only after this. */
	struct retry retry = { BPF_CORE_READ(connection, icsk_rto) };
	if (BPF_CORE_READ_BITFIELD_PROBED(connection, icsk_ca_state) == TCP_CA_LOSS)
		return retry;
	if (BPF_CORE_READ(connection, icsk_pending) != ICSK_TIME_LOSS_PROBE)
		return (struct retry){ 0 };
	/* A probe for a lost tail is what mends most requests. TCP does not keep its timeout. */
	retry.probe_us = BPF_CORE_READ(tcp, tcp_mstamp) - BPF_CORE_READ(tcp, first_tx_mstamp);
	return retry;
}

SEC("tp_btf/tcp_retransmit_skb")
int BPF_PROG(on_retransmit, struct sock *sock, struct sk_buff *segments)
{
	__u64 id = target_socket_id(sock), address = address_of(sock);
	/* Recent kernels also come here with nothing sent, as when the segment is still queued. */
	if (!id || retransmits_are_unchanged(address, id) || hook_is_dropped())
		return 0;
	struct tcp_skb_cb *control = (void *)segments->cb;
	retransmits_check(address, id, BPF_CORE_READ(control, tcp_gso_segs));

	struct cpu_state *cpu = cpu_state();
	struct retry retry = { 0 };
	if (cpu && cpu->soft == 1 + INTERRUPT_TIMER)
		retry = timer_waited(address);
	retry_emit(address, id, &retry);
	return 0;
}

/* The socket still has its old state. */
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_connection_state, struct sock *sock, int old, int new)
{
	__u64 id = target_socket_id(sock), address = address_of(sock);
	if (!id || (old == TCP_SYN_SENT && new == TCP_ESTABLISHED &&hook_is_dropped()))
		return 0;
	retransmits_check(address, id, 0);
	/* A connect() that does not block leaves its error here, where no result shows it. */
	const struct retry retry = { .error = sock->sk_err };
	if (old == TCP_SYN_SENT && new == TCP_CLOSE && retry.error)
		retry_emit(address, id, &retry);
	return 0;
}

__noinline int connect_check(__u64 address, __u64 id)
{
	struct file *file = (void *)address;
	struct socket *socket = BPF_CORE_READ(file, private_data);
	if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) == SOCKFS_MAGIC)
		retransmits_check((__u64)BPF_CORE_READ(socket, sk), id, 0);
	return 0;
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
