// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Which file ended a wait in poll, select or epoll. Only waits that get a stack pay for it. */
#include "files.h"
#include "waits.h"

#define POLLED_LIMIT 1024
#define SELECT_WORDS (POLLED_LIMIT / 64)
#define NO_FD (~0U)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___polls {
	struct list_head___polls *next;
};

struct eventpoll {
	struct list_head___polls rdllist;
};

struct epitem {
	struct list_head___polls rdllink;
	struct {
		struct file *file;
		int fd;
	} ffd;
};

#pragma clang attribute pop

struct poll_entry {
	__u32 fd;
	__u16 events, happened;
};

struct search {
	__u64 address;
	__u32 count, fd;
};

/* epoll returns the program's own data, so the descriptor is taken from the kernel's list. */
__noinline int epoll_note_ready(struct target *target, __u64 epoll_file)
{
	if (!target)
		return 0;
	struct eventpoll *epoll = BPF_CORE_READ((struct file *)epoll_file, private_data);
	void *first = BPF_CORE_READ(epoll, rdllist.next);
	struct epitem *item = first - bpf_core_field_offset(struct epitem, rdllink);
	if (first == (void *)epoll + bpf_core_field_offset(struct eventpoll, rdllist))
		return 0;
	target->wait_ready_fd = BPF_CORE_READ(item, ffd.fd);
	target->wait_ready_file = (__u64)BPF_CORE_READ(item, ffd.file);
	return 0;
}

static long array_step(__u32 index, struct search *search)
{
	struct poll_entry entry;
	if (index >= search->count ||
	    bpf_probe_read_user(&entry, sizeof(entry),
				(struct poll_entry *)search->address + index))
		return 1;
	if (!entry.happened && search->count > 1)
		return 0;
	search->fd = entry.fd;
	return 1;
}

static __always_inline __u32 lowest_bit(__u64 word)
{
	word = (word & -word) - 1;
	word -= word >> 1 & 0x5555555555555555ULL;
	word = (word & 0x3333333333333333ULL) + (word >> 2 & 0x3333333333333333ULL);
	return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >> 56;
}

static long set_step(__u32 index, struct search *search)
{
	__u64 word;
	if (index * 64 >= search->count ||
	    bpf_probe_read_user(&word, sizeof(word), (__u64 *)search->address + index))
		return 1;
	if (!word)
		return 0;
	search->fd = index * 64 + lowest_bit(word);
	return 1;
}

/* Functions of their own, since older verifiers do not see what a loop leaves behind. */
__noinline __u32 array_search(struct search *search)
{
	if (!search)
		return NO_FD;
	struct search copy = *search;
	bpf_loop(POLLED_LIMIT, array_step, &copy, 0);
	return copy.fd;
}

__noinline __u32 set_search(struct search *search)
{
	if (!search)
		return NO_FD;
	struct search copy = *search;
	bpf_loop(SELECT_WORDS, set_step, &copy, 0);
	return copy.fd;
}

static __always_inline __u32 polled_fd(struct target *target, struct task_struct *task, long ret)
{
	const __u64 *args = target->syscall_args;
	__u32 method = rule_for(target->syscall_nr)->poll_method;
	if (method == POLL_ARRAY)
		return array_search(&(struct search){ args[0], args[1], NO_FD });
	if (ret <= 0)
		return NO_FD;
	if (method == POLL_EPOLL) {
		struct file *file = task_file(task, target->wait_ready_fd);
		return (__u64)file == target->wait_ready_file ? target->wait_ready_fd : NO_FD;
	}
	__u32 readable = set_search(&(struct search){ args[1], args[0], NO_FD });
	return readable != NO_FD ? readable
				 : set_search(&(struct search){ args[2], args[0], NO_FD });
}

__noinline __u64 polled_file(struct target *target, long ret, __u64 time)
{
	if (!target || !rule_for(target->syscall_nr)->poll_method)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	return file_identify(target, task, polled_fd(target, task, ret), time, false);
}
