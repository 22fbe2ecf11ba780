// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Decides which system calls moved bytes through a socket that may carry requests, and where to. */
#include "transfers.h"

#include <linux/magic.h>

#include "files.h"
#include "runtime.h"
#include "sockets.h"
#include "syscall_copy.h"

#define MSG_OOB 0x1
#define MSG_PEEK 0x2
#define MSG_ERRQUEUE 0x2000
#define SHUT_RD 0
#define TLS_FIRST_TYPE 20 /* change_cipher_spec */
#define TLS_LAST_TYPE 23  /* application_data */
#define NEGOTIATION_SIZE 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct file___counted {
	struct {
		long counter;
	} f_count;
};

/* From Linux 6.13, where it is one less. */
struct file___referenced {
	struct {
		struct {
			long counter;
		} refcnt;
	} f_ref;
};

#pragma clang attribute pop

/* In the low bits of the address of a struct sock. */
enum channel_type {
	CHANNEL_IGNORED, /* Any other file, and a connection that speaks TLS. */
	CHANNEL_TCP,
	CHANNEL_UNIX,
	CHANNEL_UDP,
	CHANNEL_TYPE_MASK = 3,
	CHANNEL_UNTRIED = 4, /* None of its bytes have been looked at. */
	CHANNEL_ENCRYPTED = 8,
	CHANNEL_BITS = 15,
};

/* What a file is. CPUs may write a slot at once, so the id is kept mixed with the rest. */
struct channel_slot {
	__u64 check, channel;
};

#define CHANNEL_UNKNOWN (~0ULL)

/* Newest first in each bucket. */
static struct channel_slot channels[FILE_BUCKET_COUNT][FILES_PER_BUCKET];

const volatile bool transfers_wanted = false, tls_wanted = false;
const volatile struct transfer_rule transfer_rules[SYSCALL_ARCH_SPAN] = { 0 };
__u64 io_uring_calls = 0, socket_calls_32bit = 0;

__noinline __u64 channel_recall(__u64 id)
{
	const volatile struct channel_slot *slots = channels[id % FILE_BUCKET_COUNT];
	for (int i = 0; i < FILES_PER_BUCKET; i++) {
		__u64 channel = slots[i].channel;
		if ((slots[i].check ^ channel) == id)
			return channel;
	}
	return CHANNEL_UNKNOWN;
}

__noinline int channel_keep(__u64 id, __u64 channel)
{
	struct channel_slot *slots = channels[id % FILE_BUCKET_COUNT];
	if ((slots[0].check ^ slots[0].channel) != id)
		for (int i = FILES_PER_BUCKET - 1; i; i--)
			slots[i] = slots[i - 1];
	slots[0] = (struct channel_slot){ id ^ channel, channel };
	return 0;
}

static __always_inline bool file_is_socket(struct file *file)
{
	return BPF_CORE_READ(file, f_inode, i_sb, s_magic) == SOCKFS_MAGIC;
}

static __always_inline __u64 channel_of_file(struct file *file)
{
	if (!file_is_socket(file))
		return CHANNEL_IGNORED;
	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock *sock = BPF_CORE_READ(socket, sk);
	__u16 family = BPF_CORE_READ(sock, __sk_common.skc_family);
	__u16 protocol = BPF_CORE_READ(sock, sk_protocol);
	bool is_stream = BPF_CORE_READ(sock, sk_type) == SOCK_STREAM;
	if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
		return CHANNEL_IGNORED;
	if (!is_stream)
		return protocol == IPPROTO_UDP ? (__u64)sock | CHANNEL_UDP : CHANNEL_IGNORED;
	/* Multipath TCP has no sequence numbers of TCP's, and goes as a Unix socket does. */
	return (__u64)sock | CHANNEL_UNTRIED |
	       (protocol == IPPROTO_TCP ? CHANNEL_TCP : CHANNEL_UNIX);
}

/* Sets the walk's file to the descriptor's id, unless that is known already. */
__noinline __u64 channel_find(struct target *target, __u32 fd, __u64 id)
{
	if (!target)
		return CHANNEL_IGNORED;
	struct task_struct *task = bpf_get_current_task_btf();
	target->transfer.origin.file = id;
	__u64 channel = id ? channel_recall(id) : CHANNEL_UNKNOWN;
	if (channel != CHANNEL_UNKNOWN)
		return channel;
	struct file *file = task_file(task, fd);
	if (!file)
		return CHANNEL_IGNORED;
	target->transfer.origin.file = id = file_id(file);
	channel = channel_recall(id);
	bool is_new = channel == CHANNEL_UNKNOWN;
	if (is_new) {
		channel = channel_of_file(file);
		channel_keep(id, channel);
	}
	/* A socket that was described before its first bytes may have had no addresses yet. */
	if (channel && (is_new || !file_is_described(id))) {
		struct file_query query = { id, target->transfer.time, 0, (__u64)file };
		file_describe(target, &query);
	}
	return channel;
}

__noinline int socket_end_write(struct target *target, __u64 time, __u64 file, __u64 ending)
{
	struct ticket ticket;
	struct raw_socket_end *record =
		target ? record_begin(&ticket, target, RAW_SOCKET_END, time, sizeof(*record))
		       : NULL;
	if (!record)
		return 0;
	record->file = file;
	record->missed = pieces_missed;
	record->ending = ending;
	record_commit(&ticket, record);
	return 0;
}

/* A server that forks closes its copy of a socket that the child goes on with. */
static __always_inline bool file_is_shared(struct file *file)
{
	struct file___counted *counted = (void *)file;
	if (bpf_core_field_exists(counted->f_count))
		return BPF_CORE_READ(counted, f_count.counter) > 1;
	return BPF_CORE_READ((struct file___referenced *)file, f_ref.refcnt.counter) > 0;
}

__noinline int transfer_enter(struct target *target)
{
	if (!target || target->status != TARGET_LIVE)
		return 0;
	const volatile struct transfer_rule *rule = transfer_rule(target);
	if (rule->sends)
		target->transfer.entered = target->syscall_start ?: bpf_ktime_get_ns();
	if (rule->method == TRANSFER_IO_URING && !recording_paused)
		__sync_fetch_and_add(&io_uring_calls, 1);
	if (rule->method == TRANSFER_POLL)
		target->transfer.after_poll = PIECE_AFTER_POLL;
	if (rule->method >= TRANSFER_32BIT && !recording_paused &&
	    (rule->method == TRANSFER_SOCKETCALL ||
	     file_is_socket(task_file(bpf_get_current_task_btf(), target->syscall_args[0]))))
		__sync_fetch_and_add(&socket_calls_32bit, 1);
	if (rule->method != TRANSFER_CLOSE)
		return 0;
	struct file *file = task_file(bpf_get_current_task_btf(), target->syscall_args[0]);
	if (file && file_is_socket(file) && !file_is_shared(file))
		socket_end_write(target, target->syscall_start ?: bpf_ktime_get_ns(), file_id(file),
				 ENDS_SOCKET);
	return 0;
}

/* Points the walk at the call's buffers. */
__noinline int buffers_locate(struct target *target, __u32 method, __u64 ret)
{
	if (!target)
		return 0;
	struct transfer_walk *walk = &target->transfer;
	const __u64 *args = target->syscall_args;
	walk->base = walk->vectors = walk->messages = args[1];
	walk->bytes_left = walk->vectors_left = walk->messages_left = 0;
	walk->origin.total = ret;
	if (method == TRANSFER_BUFFER || method == TRANSFER_ADDRESSED_BUFFER) {
		walk->bytes_left = ret < args[2] ? ret : args[2];
	} else if (method == TRANSFER_VECTORS) {
		walk->vectors_left = args[2];
	} else if (method == TRANSFER_MESSAGE) {
		walk->messages_left = 1;
	} else if (method == TRANSFER_MESSAGES) {
		walk->messages_left = ret;
		walk->origin.total = 0;
		/* How far back the first message began is not known until all are added up. */
		walk->flags &= ~PIECE_SEQUENCED;
	}
	if (method != TRANSFER_ADDRESSED_BUFFER || !(walk->flags & PIECE_DATAGRAM) || !args[4])
		return 0;
	__u32 size = args[5];
	if (!(walk->flags & PIECE_SENT))
		bpf_probe_read_user(&size, sizeof(size), (void *)args[5]);
	address_write(target, args[4], size);
	return 0;
}

/* Says where in the stream the call's bytes lie, and how long they were under way. */
__noinline int bytes_place(struct transfer_walk *walk, __u64 sock)
{
	if (!walk)
		return 0;
	struct piece_origin *origin = &walk->origin;
	bool sent = walk->flags & PIECE_SENT;
	__u32 position = 0;
	origin->missed = pieces_missed;
	if (walk->flags & PIECE_SEQUENCED) {
		struct tcp_sock *tcp = (void *)sock;
		__u32 end = PEEK(tcp->write_seq);
		origin->sent_position = end;
		if (!sent)
			end = PEEK(tcp->copied_seq);
		origin->position = position = end - origin->total;
	}
	if (!sent)
		origin->delay_us = arrival_take(sock, position, walk->time);
	else
		origin->delay_us = walk->entered ? (walk->time - walk->entered) / 1000 : 0;
	return 0;
}

/* TLS is known by its first record, which may follow a request for it in the clear. */
__noinline int channel_try(struct transfer_walk *walk, __u64 channel)
{
	__u8 start[3];
	if (!walk)
		return 0;
	__u64 from = walk->base;
	if (walk->messages_left)
		bpf_probe_read_user(&from, sizeof(from), &((struct user_message *)from)->vectors);
	if (!walk->bytes_left)
		bpf_probe_read_user(&from, sizeof(from), (void *)from);
	bpf_probe_read_user(start, sizeof(start), (void *)from);
	bool is_tls = walk->origin.total >= 5 && start[0] >= TLS_FIRST_TYPE &&
		      start[0] <= TLS_LAST_TYPE && start[1] == 3 && start[2] <= 4;
	/* Postgres asks for TLS in eight bytes, and is answered in one. */
	if (is_tls || walk->origin.total > NEGOTIATION_SIZE)
		channel_keep(walk->origin.file,
			     (channel & ~CHANNEL_UNTRIED) | (is_tls ? CHANNEL_ENCRYPTED : 0));
	return 0;
}

__noinline int transfer_exit(struct target *target, long ret, __u64 time, __u64 file)
{
	if (!target || ret < 0)
		return 0;
	const volatile struct transfer_rule *rule = transfer_rule(target);
	struct transfer_walk *walk = &target->transfer;
	const __u64 *args = target->syscall_args;
	__u32 method = rule->method, sends = rule->sends;
	if (method >= TRANSFER_CLOSE ||
	    syscall_argument(target, rule->flags_arg) & (MSG_OOB | MSG_PEEK | MSG_ERRQUEUE))
		return 0;
	if (recording_paused) {
		__sync_fetch_and_add(&pieces_missed, 1);
		return 0;
	}
	walk->time = time ?: bpf_ktime_get_ns();
	__u64 channel = channel_find(target, args[0], method == TRANSFER_SPLICE ? 0 : file);
	if (method == TRANSFER_SPLICE && (sends = !channel))
		channel = channel_find(target, args[2], 0);
	if (!channel)
		return 0;
	__u32 type = channel & CHANNEL_TYPE_MASK;
	if (!ret) {
		bool ends = method == TRANSFER_SHUTDOWN	 ? args[1] != SHUT_RD
			    : method == TRANSFER_MESSAGE ? !sends
							 : !sends && args[2];
		if (ends && type != CHANNEL_UDP)
			socket_end_write(target, walk->time, walk->origin.file,
					 method == TRANSFER_SHUTDOWN ? ENDS_SENDING
								     : ENDS_RECEIVING);
		return 0;
	}
	walk->flags = sends | (type == CHANNEL_TCP ? PIECE_SEQUENCED : 0) |
		      (type == CHANNEL_UDP ? PIECE_DATAGRAM : 0);
	if (walk->last_file != walk->origin.file || walk->after_poll)
		walk->encrypted_queued_us = 0;
	if (!sends)
		walk->after_poll = 0;
	if (!(channel & CHANNEL_ENCRYPTED)) {
		walk->origin.session = 0;
		walk->origin.goroutine = go_plans_exist ? goroutine_id(target) : 0;
		buffers_locate(target, method, ret);
		bytes_place(walk, channel & ~CHANNEL_BITS);
		if (channel & CHANNEL_UNTRIED)
			channel_try(walk, channel);
		pieces_write(target);
	} else if (tls_wanted && !sends) {
		walk->origin.total = ret;
		bytes_place(walk, channel & ~CHANNEL_BITS);
		if (walk->origin.delay_us > walk->encrypted_queued_us)
			walk->encrypted_queued_us = walk->origin.delay_us;
	}
	walk->last_file = walk->origin.file;
	walk->last_flags = walk->flags;
	return 0;
}
