// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Finds the TCP sockets on which somebody has long been waiting for an answer. TCP remembers when
 * data last went each way, so this holds for any protocol, and for requests from before the attach.
 */
#include <linux/magic.h>

#include "files.h"
#include "sockets.h"

#define DESCRIPTOR_LIMIT 131072
#define TCP_LISTEN 10

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sock___pending {
	struct {
		unsigned char skc_state;
	} __sk_common;
	__u32 sk_ack_backlog;
};

struct request_sock {
	struct sock *sk;
};

struct inet_connection_sock___pending {
	struct {
		struct request_sock *rskq_accept_head;
	} icsk_accept_queue;
	struct {
		__u32 lrcvtime;
	} icsk_ack;
};

struct tcp_sock___pending {
	__u32 lsndtime, data_segs_in, data_segs_out, rcv_nxt, snd_wl1;
};

#pragma clang attribute pop

/* The collector sets both before each pass. */
__u64 pending_tick_ns = 0;
__s64 pending_sockets_left = 0;

static __always_inline __u32 received_at(__u64 sock)
{
	return BPF_CORE_READ((struct inet_connection_sock___pending *)sock, icsk_ack.lrcvtime);
}

/*
 * The times are in ticks, and often equal. snd_wl1 then decides: it is where the peer's stream
 * stood when it acknowledged our last data.
 */
__noinline int received_last(__u64 sock)
{
	struct tcp_sock___pending *tcp = (void *)sock;
	if (!BPF_CORE_READ(tcp, data_segs_in) || !BPF_CORE_READ(tcp, data_segs_out))
		return BPF_CORE_READ(tcp, data_segs_in) != 0;
	__s32 lead = received_at(sock) - BPF_CORE_READ(tcp, lsndtime);
	return lead ? lead > 0 : BPF_CORE_READ(tcp, snd_wl1) != BPF_CORE_READ(tcp, rcv_nxt);
}

/* False if nobody waits on it. */
__noinline int socket_judge(__u64 sock, struct event_pending_socket *ret)
{
	if (!ret)
		return false;
	struct tcp_sock___pending *tcp = (void *)sock;
	__u32 since, sent = BPF_CORE_READ(tcp, data_segs_out);
	if (BPF_CORE_READ((struct sock___pending *)sock, __sk_common.skc_state) == TCP_LISTEN) {
		__u64 oldest = (__u64)BPF_CORE_READ((struct inet_connection_sock___pending *)sock,
						    icsk_accept_queue.rskq_accept_head, sk);
		if (!oldest)
			return false;
		ret->state = PENDING_ACCEPT;
		ret->count = BPF_CORE_READ((struct sock___pending *)sock, sk_ack_backlog);
		since = received_at(oldest);
	} else if (BPF_CORE_READ((struct sock *)sock, sk_max_ack_backlog)) { /* It was accepted. */
		if (!received_last(sock))
			return false;
		ret->state = sent ? PENDING_ANSWER : PENDING_FIRST_ANSWER;
		since = received_at(sock);
	} else {
		if (!sent || received_last(sock))
			return false;
		ret->state = PENDING_PEER;
		since = BPF_CORE_READ(tcp, lsndtime);
	}
	__s32 ticks = (__u32)bpf_jiffies64() - since;
	ret->duration_ns = ticks * pending_tick_ns;
	return ticks > 0 && ret->duration_ns >= PENDING_LEAST_NS;
}

__noinline int descriptor_check(struct target *target, __u64 address)
{
	struct file *file = (void *)address;
	if (!target || BPF_CORE_READ(file, f_inode, i_sb, s_magic) != SOCKFS_MAGIC)
		return 0;
	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock *sock = BPF_CORE_READ(socket, sk);
	struct event_pending_socket event = { .count = 1 };
	if (BPF_CORE_READ(sock, sk_protocol) != IPPROTO_TCP ||
	    BPF_CORE_READ(sock, sk_type) != SOCK_STREAM || !socket_judge((__u64)sock, &event))
		return 0;
	pending_sockets_left--;
	struct file_query query = { file_id(file), bpf_ktime_get_ns(), 0, address };
	file_describe(target, &query);
	struct ticket ticket;
	RECORD_OF(pending_socket, __u64 name;) * record;
	record = record_begin(&ticket, target, EVENT_pending_socket, query.time, sizeof(*record));
	if (!record)
		return 0;
	record->header.cpu = RECORD_NO_CPU;
	record->event = event;
	record->name = query.id;
	record_commit(&ticket, record);
	return 0;
}

struct descriptor_walk {
	struct target *target;
	struct file **files;
};

static long descriptor_step(__u32 fd, struct descriptor_walk *walk)
{
	__u64 file;
	if (pending_sockets_left <= 0 ||
	    bpf_probe_read_kernel(&file, sizeof(file), walk->files + fd))
		return 1;
	if (file)
		descriptor_check(walk->target, file);
	return 0;
}

SEC("iter.s/task")
int find_pending_sockets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct target *target = task && task->pid == task->tgid ? target_state(task) : NULL;
	if (!target || target->status != TARGET_LIVE || recording_paused ||
	    !target_check(target, task))
		return 0;
	struct fdtable *table = BPF_CORE_READ((struct task_struct___files *)task, files, fdt);
	struct descriptor_walk walk = { target, BPF_CORE_READ(table, fd) };
	__u32 count = BPF_CORE_READ(table, max_fds);
	bpf_loop(count < DESCRIPTOR_LIMIT ? count : DESCRIPTOR_LIMIT, descriptor_step, &walk, 0);
	return 0;
}
