// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The set of targets, and the life of each: attach, fork, exec, name, signals, exit. */
#include "target.h"

#define ARGV_SIZE_LIMIT 8192
#define CGROUP_DEPTH_LIMIT 32
#define SIGNAL_GROUP_EXIT 4

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct signal_struct {
	int group_exit_code;
	unsigned int flags;
};

struct linux_binprm {
	const char *filename;
};

#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* The collector sets it. */
	__type(key, __u32);
	__type(value, __u32);
} wanted SEC(".maps");

/* 0 until the first targets are being marked; their thread events have this time. */
__u64 attach_time = 0;
int collector_tgid = 0;

typedef RECORD_OF(thread, char comm[KERNEL_COMM_SIZE];) thread_record;
typedef RECORD_OF(usage) usage_record;

static __always_inline __u64 copy_comm(char *to, const char *from)
{
	long size = bpf_probe_read_kernel_str(to, KERNEL_COMM_SIZE, from);
	return size > 0 ? size - 1 : 0;
}

static __always_inline bool in_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	for (int i = 0; i < CGROUP_DEPTH_LIMIT && cgroup; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == settings.cgroup_id)
			return true;
		/* A cgroup begins with its own state, so its parent's state is its parent. */
		cgroup = (void *)BPF_CORE_READ(cgroup, self.parent);
	}
	return false;
}

static __always_inline bool is_listed(__u32 id, __u32 as)
{
	__u32 *listed = bpf_map_lookup_elem(&wanted, &id);
	return listed && *listed & as;
}

/* Whether the request names the task. The recorder would feed on its own events. */
static __always_inline bool is_wanted(struct task_struct *task)
{
	struct task_struct *parent = task->real_parent;
	if (task->tgid == collector_tgid || parent->tgid == collector_tgid ||
	    parent->real_parent->tgid == collector_tgid || !task_tid(task))
		return false;
	if (settings.all)
		return true;
	if (settings.cgroup_id)
		return in_cgroup(task);
	return is_listed(task_pid(task), WANTED_PROCESS) ||
	       is_listed(task_tid(task), WANTED_THREAD);
}

static __always_inline struct target *target_create(struct task_struct *task, __u64 time)
{
	struct target *target =
		bpf_task_storage_get(&targets, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!target) {
		record_count_lost(EVENT_thread);
		return NULL;
	}
	target->pid = task_pid(task);
	target->tid = task_tid(task);
	target->since = time;
	return target;
}

static __always_inline void describe_thread(thread_record *record, struct task_struct *task)
{
	record->event = (struct event_thread){
		.start_ns = task->start_time,
		.parent_pid = pid_number(
			(__u64)BPF_CORE_READ(task, real_parent, group_leader, thread_pid)),
		/* A thread that is runnable corrects this at its first switch. */
		.state = task->__state ? TASK_BLOCKED : TASK_RUNNING,
		.comm = SPAN_OF(record, comm, copy_comm(record->comm, task->comm)),
	};
}

static __always_inline void describe_usage(usage_record *record, struct task_struct *task,
					   bool last)
{
	record->event = (struct event_usage){
		.last = last,
		.cpu_ns = task->se.sum_exec_runtime,
		.user_ns = task->utime,
		.system_ns = task->stime,
		.minor_faults = task->min_flt,
		.major_faults = task->maj_flt,
		.voluntary_switches = task->nvcsw,
		.involuntary_switches = task->nivcsw,
	};
}

static __always_inline void emit_usage(struct target *target, struct task_struct *task, __u64 time,
				       bool last)
{
	struct ticket ticket;
	usage_record *record =
		process_record_begin(&ticket, target, EVENT_usage, time, sizeof(*record));
	if (!record)
		return;
	describe_usage(record, task, last);
	record_commit(&ticket, record);
}

/* Starts to follow a thread in the middle of its life. */
static __always_inline void adopt(struct target *target, struct task_struct *task, __u64 time)
{
	struct ticket ticket;
	thread_record *record =
		process_record_begin(&ticket, target, EVENT_thread, time, sizeof(*record));
	target->status = TARGET_LIVE;
	if (!record)
		return;
	describe_thread(record, task);
	record_commit(&ticket, record);
	emit_usage(target, task, time, false);
}

static __always_inline struct record header_for(const struct target *target, __u32 kind, __u64 time,
						__u32 size)
{
	return (struct record){ time, target->pid, target->tid, kind, RECORD_NO_CPU, size };
}

/* The collector runs this once, in its own context. */
SEC("raw_tp")
int learn_collector(void *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	pid_level = BPF_CORE_READ(pid, level);
	struct upid *entry = (void *)pid + bpf_core_field_offset(pid->numbers) +
			     (__u64)pid_level * bpf_core_type_size(struct upid);
	pid_namespace = (__u64)BPF_CORE_READ(entry, ns);
	collector_tgid = BPF_CORE_READ(task, tgid);
	return 0;
}

/* The kernel runs an iterator again for a task whose output did not fit. */
SEC("iter/task")
int mark_targets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (!task || task->flags & PF_EXITING || !is_wanted(task))
		return 0;
	struct target *target = target_state(task);
	if (target && (target->born || target->status == TARGET_GONE))
		return 0;
	if (!(target = target_create(task, attach_time)))
		return 0;
	target->status = settings.from_exec ? TARGET_DORMANT : TARGET_LIVE;
	if (settings.from_exec || !target_check(target, task))
		return 0;

	thread_record thread = { header_for(target, EVENT_thread, attach_time, sizeof(thread)) };
	usage_record usage = { header_for(target, EVENT_usage, attach_time, sizeof(usage)) };
	describe_thread(&thread, task);
	describe_usage(&usage, task, false);
	bpf_seq_write(ctx->meta->seq, &thread, sizeof(thread));
	bpf_seq_write(ctx->meta->seq, &usage, sizeof(usage));
	return 0;
}

SEC("iter/task")
int last_usage(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct target *target = task ? target_state(task) : NULL;
	if (!target || target->status != TARGET_LIVE)
		return 0;
	usage_record usage = { header_for(target, EVENT_usage, bpf_ktime_get_ns(), sizeof(usage)) };
	describe_usage(&usage, task, true);
	bpf_seq_write(ctx->meta->seq, &usage, sizeof(usage));
	return 0;
}

/*
 * The parent may not be marked yet while the attach is under way, so the request is asked too: a
 * new task is then seen either here or by mark_targets.
 */
static __always_inline bool follows(struct task_struct *parent, struct task_struct *child)
{
	if (settings.all || settings.cgroup_id)
		return is_wanted(child);
	if (settings.no_children && child->tgid != parent->tgid)
		return false;
	struct target *state = target_state(parent);
	/* One that started after the attach, and is not followed, has only inherited a number. */
	if (!state)
		return !settings.from_exec && parent->start_time <= attach_time &&
		       is_wanted(parent);
	if (state->status != TARGET_LIVE || !target_check(state, parent))
		return false;
	return !settings.no_children || is_listed(state->pid, WANTED_PROCESS);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
	if (!attach_time || recording_stopped || !follows(parent, child))
		return 0;
	__u64 now = bpf_ktime_get_ns();
	struct target *target = target_create(child, now);
	if (!target)
		return 0;
	target->born = true;
	target->status = TARGET_LIVE;

	struct ticket ticket;
	RECORD_OF(fork, char comm[KERNEL_COMM_SIZE];) * record;
	record = process_record_begin(&ticket, target, EVENT_fork, now, sizeof(*record));
	if (!record)
		return 0;
	record->event = (struct event_fork){
		.start_ns = child->start_time,
		.parent_pid = task_pid(parent),
		.parent_tid = task_tid(parent),
		.comm = SPAN_OF(record, comm, copy_comm(record->comm, child->comm)),
	};
	record_commit(&ticket, record);
	return 0;
}

/* An exec renames the task after it has left the old program, and before it maps the new one. */
static __always_inline void exec_begins(struct target *target, struct task_struct *task)
{
	target->exec_time = bpf_ktime_get_ns();
	if (!target_check(target, task))
		return;
	if (target->status == TARGET_DORMANT)
		adopt(target, task, target->exec_time);
	target->tid_before_exec = target->tid;
	target->tid = target->pid;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
	struct target *target = target_state(task);
	if (!target || target->status == TARGET_GONE)
		return 0;
	bool in_exec = BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
	/* The new credentials come just after this, and are first seen in on_exec. */
	if (in_exec)
		target->concealed = true;
	if (recording_stopped)
		return 0;
	if (in_exec) {
		exec_begins(target, task);
		return 0;
	}
	__u64 old[2] = { 0 }, new[2] = { 0 };
	copy_comm((char *)old, task->comm);
	copy_comm((char *)new, name);
	if (target->status != TARGET_LIVE || (old[0] == new[0] && old[1] == new[1]))
		return 0;

	struct ticket ticket;
	RECORD_OF(comm, char comm[KERNEL_COMM_SIZE];) * record;
	record = process_record_begin(&ticket, target, EVENT_comm, bpf_ktime_get_ns(),
				      sizeof(*record));
	if (!record)
		return 0;
	record->event.comm = SPAN_OF(record, comm, copy_comm(record->comm, (char *)new));
	record_commit(&ticket, record);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_tid, struct linux_binprm *binary)
{
	struct target *target = target_even_if_paused(task);
	if (!target)
		return 0;
	target->concealed = false;
	__u64 time = target->exec_time ?: bpf_ktime_get_ns();
	__u64 argv = task->mm->arg_start, argv_size = task->mm->arg_end - argv;
	/* The path's copy on the new stack, from env_end to nearly a page's end, gives its size. */
	__u64 room = (-(task->mm->env_end + 1) & (PAGE_SIZE - 1)) + 1 + argv_size;
	if (room > ARGV_SIZE_LIMIT)
		room = ARGV_SIZE_LIMIT;

	struct ticket ticket;
	RECORD_OF(exec, char comm[KERNEL_COMM_SIZE]; char text[];) * record;
	record = process_record_begin(&ticket, target, EVENT_exec, time, sizeof(*record) + room);
	if (!record)
		return 0;
	long path_size = bpf_probe_read_kernel_str(record->text, room, binary->filename) - 1;
	if (path_size < 0 || path_size >= PAGE_SIZE)
		path_size = 0;
	/* Linux 6.1 does not carry the check over to a copy on the stack. */
	barrier_var(path_size);
	path_size &= PAGE_SIZE - 1;
	if (argv_size > room - path_size)
		argv_size = room - path_size;
	barrier_var(argv_size);
	if (argv_size > ARGV_SIZE_LIMIT ||
	    bpf_probe_read_user(record->text + path_size, argv_size, (void *)argv))
		argv_size = 0;
	record->event = (struct event_exec){
		.old_tid = target->tid_before_exec,
		.began_ns = time,
		.comm = SPAN_OF(record, comm, copy_comm(record->comm, task->comm)),
		.path = SPAN_OF(record, text, path_size),
		.argv = SPAN_OF(record, text, argv_size) + RECORD_SPAN(path_size, 0),
	};
	record_commit(&ticket, record);
	return 0;
}

/* The collector attaches this after every other program of this tracepoint, so it runs last. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	struct target *target = target_state(task);
	if (!target || target->status != TARGET_LIVE || recording_stopped)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	target->status = TARGET_GONE;
	emit_usage(target, task, now, true);

	struct ticket ticket;
	RECORD_OF(exit) *record =
		process_record_begin(&ticket, target, EVENT_exit, now, sizeof(*record));
	if (!record)
		return 0;
	struct signal_struct *signal = task->signal;
	record->event.status =
		signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code;
	record_commit(&ticket, record);
	return 0;
}

/* The start of a kernel_siginfo, which is the ABI's. */
struct signal_details {
	int signal, error, code, padding;
	union {
		__u32 sender_pid;
		__u64 addr;
	};
};

#define SI_TKILL (-6)
#define SIGCHLD 17
/* SIGILL, SIGTRAP, SIGBUS, SIGFPE and SIGSEGV. */
#define FAULT_SIGNALS (1 << 4 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 11)

SEC("tp_btf/signal_deliver")
int BPF_PROG(on_signal, int signal, void *info)
{
	struct target *target = target_current();
	if (!target)
		return 0;
	/* SIGKILL comes with no details, and the failed read leaves zeros. */
	struct signal_details details;
	bpf_probe_read_kernel(&details, sizeof(details), info);
	bool sent = !details.code || details.code == -1 || details.code == SI_TKILL ||
		    signal == SIGCHLD;
	bool fault = !sent && signal < 32 && FAULT_SIGNALS >> signal & 1;

	struct ticket ticket;
	RECORD_OF(signal) * record;
	record = record_begin(&ticket, target, EVENT_signal, bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return 0;
	record->event = (struct event_signal){
		.signal = signal,
		.code = (__s64)details.code,
		.sender_pid = sent ? details.sender_pid : 0,
		.addr = fault ? details.addr : 0,
	};
	record_commit(&ticket, record);
	return 0;
}

static __always_inline void review_membership(struct task_struct *task)
{
	if (!attach_time || recording_stopped || task->flags & PF_EXITING)
		return;
	struct target *target = target_state(task);
	bool followed = target && target->status != TARGET_GONE;
	if (followed == is_wanted(task))
		return;
	__u64 now = bpf_ktime_get_ns();
	if (followed)
		target_drop(target, DROP_CGROUP);
	else if ((target = target_create(task, now)))
		adopt(target, task, now);
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
	review_membership(task);
	return 0;
}

/* That tracepoint names only the leader of a process that moves; its threads are met here. */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_cgroup_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	review_membership(next);
	return 0;
}
