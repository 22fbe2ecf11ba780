// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Who holds the file lock that a thread cannot have. */
#include "outside.h"
#include "threads.h"

#define EAGAIN 11
#define FILE_LOCK_DEFERRED 1
#define FL_FLOCK 2
#define FL_OFDLCK 1024
#define F_WRLCK 1
#define LOCKS_LIMIT 4096
#define XARRAY_DEPTH_LIMIT 6 /* For 22 bits, in nodes of 16 slots. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct file_lock_context {
	struct list_head flc_flock, flc_posix;
};

struct inode___locked {
	struct file_lock_context *i_flctx;
};

/* Linux 6.9 moved most of a lock into its core. */
struct file_lock_core {
	struct list_head flc_list;
	void *flc_owner;
	unsigned int flc_flags;
	unsigned char flc_type;
	int flc_pid;
	struct file *flc_file;
};

struct file_lock {
	struct file_lock_core c;
	__s64 fl_start, fl_end;
};

struct file_lock___flat {
	struct list_head fl_list;
	void *fl_owner;
	unsigned int fl_flags;
	unsigned char fl_type;
	int fl_pid;
	struct file *fl_file;
};

struct xa_node {
	unsigned char shift;
	void *slots[1];
};

struct pid_namespace {
	struct {
		struct {
			void *xa_head;
		} idr_rt;
	} idr;
};

struct hlist_node {
	void *unread;
};

struct pid___used {
	struct {
		struct hlist_node *first;
	} tasks[1];
};

struct task_struct___linked {
	struct hlist_node pid_links[1];
};

#pragma clang attribute pop

#define lock_has_core() bpf_core_field_exists(struct file_lock, c)
#define LOCK_READ(lock, name)                                  \
	(lock_has_core() ? BPF_CORE_READ((lock), c.flc_##name) \
			 : BPF_CORE_READ((struct file_lock___flat *)(lock), fl_##name))

struct lock_search {
	struct list_head *head, *at;
	struct lock_request request;
	int holder;
};

static long lock_step(__u32 index, struct lock_search *search)
{
	struct list_head *at = search->at;
	search->at = at = BPF_CORE_READ(at, next);
	if (!at || at == search->head)
		return 1;
	struct file_lock *lock =
		(void *)at - (lock_has_core()
				      ? bpf_core_field_offset(struct file_lock, c.flc_list)
				      : bpf_core_field_offset(struct file_lock___flat, fl_list));
	const struct lock_request *request = &search->request;
	if ((__u64)LOCK_READ(lock, owner) == request->owner ||
	    BPF_CORE_READ(lock, fl_end) < request->start ||
	    BPF_CORE_READ(lock, fl_start) > request->end ||
	    (!request->exclusive && LOCK_READ(lock, type) != F_WRLCK))
		return 0;
	search->holder = LOCK_READ(lock, pid);
	return 1;
}

/* The task with that number in the first pid namespace, or 0. Linux 6.1 has no helper for it. */
__noinline __u64 task_find(__u64 number)
{
	struct pid *own = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid);
	struct upid *first = (void *)own + bpf_core_field_offset(own->numbers);
	__u64 entry = (__u64)BPF_CORE_READ(first, ns, idr.idr_rt.xa_head);
	__u64 slot_count = bpf_core_field_size(struct xa_node, slots) / sizeof(entry);
	/* A pointer to a node of the tree has 2 added. */
	for (int i = 0; i < XARRAY_DEPTH_LIMIT && (entry & 3) == 2; i++) {
		struct xa_node *node = (void *)entry - 2;
		__u64 slot = number >> (BPF_CORE_READ(node, shift) & 63) & (slot_count - 1);
		bpf_probe_read_kernel(&entry, sizeof(entry),
				      (void *)node + bpf_core_field_offset(struct xa_node, slots) +
					      slot * sizeof(entry));
	}
	void *link = BPF_CORE_READ((struct pid___used *)entry, tasks[0].first);
	struct task_struct *task =
		link - bpf_core_field_offset(struct task_struct___linked, pid_links);
	return link && (__u64)BPF_CORE_READ(task, pid) == number ? (__u64)task : 0;
}

static __always_inline bool is_clients_own(struct task_struct *task)
{
	struct cred *cred = (void *)BPF_CORE_READ(task, real_cred);
	return BPF_CORE_READ(cred, uid.val) == settings.client_uid &&
	       BPF_CORE_READ(cred, euid.val) == settings.client_uid &&
	       BPF_CORE_READ(cred, suid.val) == settings.client_uid;
}

/* The number is negative for a process of another machine. */
static __always_inline void holder_describe(struct raw_file_lock *record, int number)
{
	if (number <= 0)
		return;
	struct task_struct *task = (void *)task_find(number);
	bool followed = *target_bit_word(number) >> (__u32)number % 64 & 1;
	__u32 pid = pid_number((__u64)BPF_CORE_READ(task, thread_pid));
	if (!task) {
		record->event.holder = PARTY_NOBODY;
	} else if (!pid || (settings.restricted && (settings.own_tasks_only || !followed) &&
			    !is_clients_own(task))) {
		record->event.holder = PARTY_OTHER;
	} else {
		record->event.holder = followed ? PARTY_TARGET : PARTY_TASK;
		record->event.holder_pid = pid;
		record->event.holder_comm =
			SPAN_OF(record, comm, copy_comm(record->comm, task->comm));
	}
}

/* The kernel's number for the first process with a lock in the way, or 0. */
__noinline int holder_find(struct lock_request *request)
{
	if (!request)
		return 0;
	struct file *file = (void *)request->file;
	struct inode___locked *inode = (void *)BPF_CORE_READ(file, f_inode);
	struct file_lock_context *context = BPF_CORE_READ(inode, i_flctx);
	struct list_head *flocks = &context->flc_flock, *ranges = &context->flc_posix;
	struct lock_search search = { request->type == FILE_LOCK_FLOCK ? flocks : ranges,
				      .request = *request };
	search.at = search.head;
	/* A constant here would let the verifier conclude that the loop leaves it so. */
	search.holder = request->file & 1;
	bpf_loop(LOCKS_LIMIT, lock_step, &search, 0);
	return search.holder;
}

__noinline int file_lock_explain(struct target *target, struct lock_request *request, __u64 task,
				 __u64 time)
{
	if (!target || !request)
		return 0;
	int holder = holder_find(request);
	__u64 name = file_id((void *)request->file);
	if (!file_is_described(name))
		file_describe(target, &(struct file_query){ name, time, task, request->file });
	struct ticket ticket;
	struct raw_file_lock *record =
		record_begin(&ticket, target, EVENT_file_lock, time, sizeof(*record));
	if (!record)
		return 0;
	record->event = (struct event_file_lock){ 0, request->type, request->waits };
	record->name = name;
	holder_describe(record, holder);
	record_commit(&ticket, record);
	return 0;
}

static __always_inline int lock_attempt(struct file_lock *lock, int result)
{
	struct target *target =
		result == FILE_LOCK_DEFERRED || result == -EAGAIN ? target_current() : NULL;
	if (!target || !lock)
		return 0;
	__u32 flags = LOCK_READ(lock, flags);
	struct lock_request request = {
		.file = (__u64)LOCK_READ(lock, file),
		.owner = (__u64)LOCK_READ(lock, owner),
		.start = lock->fl_start,
		.end = lock->fl_end,
		.type = flags & FL_FLOCK    ? FILE_LOCK_FLOCK
			: flags & FL_OFDLCK ? FILE_LOCK_OFD
					    : FILE_LOCK_POSIX,
		.exclusive = LOCK_READ(lock, type) == F_WRLCK,
		.waits = result == FILE_LOCK_DEFERRED,
	};
	file_lock_explain(target, &request, bpf_get_current_task(), bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/flock_lock_inode")
int BPF_PROG(on_flock, struct inode *inode, struct file_lock *lock, int result)
{
	return lock_attempt(lock, result);
}

SEC("tp_btf/posix_lock_inode")
int BPF_PROG(on_range_lock, struct inode *inode, struct file_lock *lock, int result)
{
	return lock_attempt(lock, result);
}
