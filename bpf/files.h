/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Names what a descriptor refers to. Asking the kernel's own table is right whatever made the
 * descriptor, and whichever syscalls are recorded. A file is described once, and has an id after.
 */
#pragma once

#include "peek.h"
#include "target.h"
#include "wire/syscall_rules.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
	__u32 hash, len;
	const char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
};

struct super_block {
	unsigned long s_magic;
};

struct inode {
	unsigned long i_ino;
	struct super_block *i_sb;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct fs_struct {
	struct path root;
};

struct task_struct___files {
	struct files_struct *files;
	struct fs_struct *fs;
};

#pragma clang attribute pop

/*
 * The ids of the files that the writer knows, newest first in each bucket. With one to a bucket,
 * two busy sockets that met there would be described anew at every call.
 */
extern __u64 described_files[FILE_BUCKET_COUNT][FILES_PER_BUCKET];

static __always_inline bool file_is_described(__u64 id)
{
	const __u64 *ids = described_files[id % FILE_BUCKET_COUNT];
	_Static_assert(FILES_PER_BUCKET == 3, "a loop would multiply the verifier's paths");
	return ids[0] == id || ids[1] == id || ids[2] == id;
}

/* Call it after writing the file's raw_file record. */
int file_note_described(const struct target *target, __u64 id);
/* Who described the file: the pid << 32 | the tid; or 0. */
__u64 file_user(__u64 id);

struct file_query {
	__u64 id, time;
	__u64 task, file; /* Kernel addresses. */
	bool readdressed;
};

/* Writes the file's raw_file record. */
int file_describe(struct target *target, struct file_query *query);

static __always_inline __u64 file_id_of(__u64 address, __u64 number)
{
	__u64 id = (address ^ ring_secret) * 0x9e3779b97f4a7c15ULL + number;
	id = (id ^ id >> 32) * 0x9e3779b97f4a7c15ULL;
	return id ^ id >> 32;
}

/* The kernel reuses a dentry's memory and an inode's number, but not both for one name. */
static __always_inline __u64 file_id(struct file *file)
{
	struct dentry *dentry = PEEK(file->f_path.dentry);
	struct inode *inode = PEEK(file->f_inode);
	return file_id_of((__u64)dentry, PEEK(inode->i_ino) << 32 ^ PEEK(dentry->d_name.hash));
}

/* NULL if the task has no such descriptor. */
static __always_inline struct file *task_file(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = ((struct task_struct___files *)task)->files->fdt;
	return fd < table->max_fds ? PEEK(table->fd[fd]) : NULL;
}

/* The id of the task's descriptor, or 0 if it has no such one. */
static __always_inline __u64 file_identify(struct target *target, struct task_struct *task,
					   __u32 fd, __u64 time, bool anew)
{
	struct file *file = task_file(task, fd);
	if (!file)
		return 0;
	__u64 id = file_id(file);
	if (anew || !file_is_described(id)) {
		struct file_query query = { id, time, 0, (__u64)file, anew };
		bpf_probe_read_kernel(&query.task, sizeof(query.task), &task);
		file_describe(target, &query);
	}
	return id;
}
