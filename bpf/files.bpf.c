// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Describes a file by its path, and a socket by its addresses. */
#include "files.h"

#include <linux/magic.h>

#include "retransmits.h"
#include "sockets.h"

#define COMPONENT_LIMIT 256
#define UNIX_PATH_SIZE 108

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct sockaddr_un {
	char sun_path[UNIX_PATH_SIZE];
};

struct unix_address {
	int len;
	struct sockaddr_un name[];
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

#pragma clang attribute pop

__u64 described_files[FILE_BUCKET_COUNT][FILES_PER_BUCKET] = { 0 };
static __u64 file_users[FILE_BUCKET_COUNT][FILES_PER_BUCKET];

__noinline int file_note_described(const struct target *target, __u64 id)
{
	if (!target)
		return 0;
	__u64 *ids = described_files[id % FILE_BUCKET_COUNT];
	__u64 *users = file_users[id % FILE_BUCKET_COUNT];
	for (int i = FILES_PER_BUCKET - 1; i; i--) {
		users[i] = users[i - 1];
		ids[i] = ids[i - 1];
	}
	users[0] = (__u64)target->pid << 32 | target->tid;
	ids[0] = id;
	return 0;
}

__noinline __u64 file_user(__u64 id)
{
	for (int i = 0; i < FILES_PER_BUCKET; i++)
		if (described_files[id % FILE_BUCKET_COUNT][i] == id)
			return file_users[id % FILE_BUCKET_COUNT][i];
	return 0;
}

struct path_walk {
	struct dentry *dentry, *root;
	struct vfsmount *mount, *root_mount;
	char *out; /* NULL to measure only. */
	__u64 size, room;
	bool whole;
};

/*
 * Stores the size so that the verifier does not know it. It would otherwise go round the loop once
 * for each range that the size can have, which is more than Linux 7.3 will do.
 */
static __always_inline void size_set(struct path_walk *walk, __u64 size)
{
	bpf_probe_read_kernel(&walk->size, sizeof(size), &size);
}

/* bpf_d_path() is not allowed at a tracepoint. */
static long path_step(__u32 index, struct path_walk *walk)
{
	struct dentry *dentry = walk->dentry;
	struct vfsmount *vfs = walk->mount;
	if (dentry == BPF_CORE_READ(vfs, mnt_root) || dentry == walk->root) {
		struct mount *mount = (void *)vfs - bpf_core_field_offset(struct mount, mnt);
		struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
		walk->whole = parent == mount || (dentry == walk->root && vfs == walk->root_mount);
		if (walk->whole)
			return 1;
		if (dentry == BPF_CORE_READ(vfs, mnt_root)) {
			walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			walk->mount = (void *)parent + bpf_core_field_offset(struct mount, mnt);
			return 0;
		}
	}
	__u64 at = walk->size, size = BPF_CORE_READ(dentry, d_name.len) % COMPONENT_LIMIT + 1;
	if (at > SYSCALL_TEXT_LIMIT || at + size > walk->room)
		return 1;
	if (walk->out)
		bpf_probe_read_kernel(walk->out + at, size, BPF_CORE_READ(dentry, d_name.name));
	size_set(walk, at + size);
	walk->dentry = BPF_CORE_READ(dentry, d_parent);
	walk->whole = walk->dentry == dentry;
	return walk->whole;
}

static __always_inline __u64 path_copy(const struct file_query *query, struct raw_file *record,
				       __u64 room)
{
	struct task_struct___files *task = (void *)query->task;
	struct file *file = (void *)query->file;
	struct path_walk walk = {
		.dentry = BPF_CORE_READ(file, f_path.dentry),
		.mount = BPF_CORE_READ(file, f_path.mnt),
		.root = BPF_CORE_READ(task, fs, root.dentry),
		.root_mount = BPF_CORE_READ(task, fs, root.mnt),
		.out = record ? record->name : NULL,
		.room = room,
	};
	size_set(&walk, 0);
	bpf_loop(SYSCALL_TEXT_LIMIT / 2, path_step, &walk, 0);
	if (record)
		record->cut = !walk.whole;
	return walk.size;
}

/* The end that connected has no name, and goes by the one that it connected to. */
static __always_inline void unix_socket_describe(struct raw_file *record, struct unix_sock *sock)
{
	struct unix_sock *peer = (void *)BPF_CORE_READ(sock, peer);
	struct unix_address *own = BPF_CORE_READ(sock, addr), *other = BPF_CORE_READ(peer, addr);
	struct unix_address *address = own ?: other;
	record->accepted = own && !other;
	record->connected = other && !own;
	record->peer_pid = pid_number((__u64)BPF_CORE_READ((struct sock *)sock, sk_peer_pid));
	__u64 size = BPF_CORE_READ(address, len) - sizeof(__u16);
	char *path =
		(void *)address + bpf_core_field_offset(struct unix_address, name) + sizeof(__u16);
	if (size <= UNIX_PATH_SIZE + 1 && !bpf_probe_read_kernel(record->name, size, path))
		record->name_size = size;
}

static __always_inline void socket_describe(struct raw_file *record, struct sock *sock)
{
	struct sock_common *common = (void *)sock;
	__u16 family = record->family = BPF_CORE_READ(common, skc_family);
	record->protocol = BPF_CORE_READ(sock, sk_protocol);
	record->local_port = BPF_CORE_READ(common, skc_num);
	record->remote_port = BPF_CORE_READ(common, skc_dport);
	/* An accepted socket starts as a copy of the listening one. */
	record->accepted = BPF_CORE_READ(sock, sk_max_ack_backlog) != 0;
	record->connected = !record->accepted;
	record->peer_pid = 0;
	if (family == AF_INET) {
		bpf_core_read(record->local_address, 4, &common->skc_rcv_saddr);
		bpf_core_read(record->remote_address, 4, &common->skc_daddr);
	} else if (family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr)) {
		bpf_core_read(record->local_address, 16, &common->skc_v6_rcv_saddr);
		bpf_core_read(record->remote_address, 16, &common->skc_v6_daddr);
	} else if (family == AF_UNIX && bpf_core_type_exists(struct unix_sock)) {
		unix_socket_describe(record, (void *)sock);
	}
}

__noinline int file_describe(struct target *target, struct file_query *query)
{
	if (!target || !query)
		return 0;
	struct file *file = (void *)query->file;
	__u64 magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);
	__u64 room = magic == SOCKFS_MAGIC ? UNIX_PATH_SIZE + 1
					   : path_copy(query, NULL, SYSCALL_TEXT_LIMIT);
	struct ticket ticket;
	struct raw_file *record =
		record_begin(&ticket, target, RAW_FILE, query->time, sizeof(*record) + room);
	if (!record)
		return 0;
	record->id = query->id;
	record->inode = BPF_CORE_READ(file, f_inode, i_ino);
	record->name_size = 0;
	record->readdressed = query->readdressed;
	if (magic == SOCKFS_MAGIC) {
		record->type = FILE_SOCKET;
		struct socket *socket = BPF_CORE_READ(file, private_data);
		struct sock *sock = BPF_CORE_READ(socket, sk);
		socket_describe(record, sock);
		if (tcp_is_checked && !file_is_described(query->id))
			retransmits_count_missed((__u64)sock, query->id, 0);
	} else {
		record->type = magic == PIPEFS_MAGIC	      ? FILE_PIPE
			       : magic == ANON_INODE_FS_MAGIC ? FILE_ANONYMOUS
							      : FILE_PATH;
		record->name_size = path_copy(query, record, room);
	}
	record_commit(&ticket, record);
	file_note_described(target, query->id);
	return 0;
}
