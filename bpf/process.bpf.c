// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The life of a target: exec, name, signals, exit. */
#include "thinning.h"
#include "threads.h"

#define ARGV_SIZE_LIMIT 8192
#define SIGNAL_GROUP_EXIT 4

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct signal_struct {
	int group_exit_code;
	unsigned int flags;
};

struct linux_binprm {
	const char *filename;
};

#pragma clang attribute pop

/* An exec renames the task after it has left the old program, and before it maps the new one. */
static __always_inline void exec_begins(struct target *target, struct task_struct *task)
{
	target->exec_time = bpf_ktime_get_ns();
	if (!target_check(target, task))
		return;
	if (target->status == TARGET_DORMANT)
		adopt(target, task, target->exec_time);
	target->tid_before_exec = target->tid;
	if (target->tid == target->pid)
		return;
	/* It takes over the leader's tid, and its totals go on under that. */
	emit_usage(target, task, target->exec_time - 1, true);
	target->tid = target->pid;
	emit_usage(target, task, target->exec_time, false);
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
	struct target *target = target_state(task);
	bool in_exec = BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
	if (in_exec && !target)
		target = target_renumbered(task);
	if (!target || target->status == TARGET_GONE)
		return 0;
	/* What it has done so far belongs under its old name. */
	if (target->status == TARGET_LIVE && task == bpf_get_current_task_btf() &&
	    !recording_stopped)
		own_sums_flush(target, bpf_ktime_get_ns());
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

static __always_inline int exec_done(struct task_struct *task, struct linux_binprm *binary)
{
	struct target *target = target_even_if_paused(task);
	if (!target)
		return 0;
	target->concealed = false;
	target->placement = 0;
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
	ticket.wake |= mapping_wakeups_off;
	record_commit(&ticket, record);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_tid, struct linux_binprm *binary)
{
	return exec_done(task, binary);
}

/* A spare does the work only if the kernel has skipped the program before it. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec_spare, struct task_struct *task, int old_tid, struct linux_binprm *binary)
{
	struct target *target = target_state(task);
	return target && target->concealed ? exec_done(task, binary) : 0;
}

static __always_inline int exit_begins(struct task_struct *task)
{
	struct target *target = target_state(task);
	if (!target || target->status != TARGET_LIVE || recording_stopped)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	target->status = TARGET_GONE;
	sums_close(target, now);
	emit_usage(target, task, now, true);
	target->exited = true;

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

/* The collector attaches these after every other program of this tracepoint, so they run last. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	return exit_begins(task);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit_spare, struct task_struct *task)
{
	return exit_begins(task);
}

/* Loaded only if on_switch, which does the same, is not. */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_exiting_switch, bool preempt, struct task_struct *prev)
{
	emit_teardown(prev);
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
