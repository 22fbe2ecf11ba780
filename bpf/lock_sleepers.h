/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A thread that has waited for a file lock since before the attach: its arguments say for which. */
#pragma once

#include <linux/fcntl.h>

#include "outside.h"
#include "waits.h"

#define LAST_OFFSET 0x7fffffffffffffffLL

enum {
	FROM_START,
	FROM_POSITION,
	FROM_END,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode___sized {
	__s64 i_size;
};

struct file___positioned {
	__s64 f_pos;
	struct inode___sized *f_inode;
};

#pragma clang attribute pop

static __always_inline bool range_read(struct lock_request *request, struct task_struct *task,
				       __u64 address)
{
	struct flock range;
	if (bpf_copy_from_user_task(&range, sizeof(range), (void *)address, task, 0))
		return false;
	struct file___positioned *file = (void *)request->file;
	__s64 start = range.l_start;
	if (range.l_whence != FROM_START)
		start += range.l_whence == FROM_POSITION ? BPF_CORE_READ(file, f_pos)
							 : BPF_CORE_READ(file, f_inode, i_size);
	request->start = range.l_len < 0 ? start + range.l_len : start;
	if (range.l_len)
		request->end = range.l_len < 0 ? start - 1 : start + range.l_len - 1;
	request->exclusive = range.l_type == F_WRLCK;
	return true;
}

static __always_inline void lock_sleeper_explain(struct target *target, struct task_struct *task,
						 __u32 syscall, __u64 time)
{
	if (syscall != 1 + __NR_flock && syscall != 1 + __NR_fcntl)
		return;
	__u64 args[6];
	regs_syscall_arguments(task_regs(task), false, args);
	__u32 command = args[1];
	__u64 file = (__u64)task_file(task, args[0]);
	struct lock_request request = {
		file,	      file, 0, LAST_OFFSET, FILE_LOCK_FLOCK, .exclusive = command & LOCK_EX,
		.waits = true
	};
	if (syscall == 1 + __NR_fcntl) {
		if ((command != F_SETLKW && command != F_OFD_SETLKW) || !memory_is_readable(task) ||
		    !range_read(&request, task, args[2]))
			return;
		request.type = command == F_SETLKW ? FILE_LOCK_POSIX : FILE_LOCK_OFD;
		if (command == F_SETLKW)
			request.owner =
				(__u64)BPF_CORE_READ((struct task_struct___files *)task, files);
	}
	if (file)
		file_lock_explain(target, &request, address_of(task), time);
}
