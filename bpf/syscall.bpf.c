// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* One record for each syscall, written at its exit. */
#include "syscall_rules.h"
#include "target.h"

#define SHORT_PATH_SIZE 256

const volatile struct syscall_rule syscall_rules[SYSCALL_RULE_COUNT] = { 0 };

typedef RECORD_OF(syscall, char path[];) syscall_record;

static __always_inline const volatile struct syscall_rule *rule_for(__u64 nr)
{
	if (nr >= SYSCALL_RULE_COUNT)
		nr = SYSCALL_RULE_COUNT - 1;
	/* Older verifiers must see the bound on the very register that indexes. */
	barrier_var(nr);
	return &syscall_rules[nr];
}

static __always_inline void note_entry(struct target *target, struct task_struct *task,
				       struct pt_regs *regs, __u32 id)
{
	__u64 *args = target->syscall_args;
	target->syscall_nr = id;
	if (task->thread_info.status & TS_COMPAT) {
		target->syscall_nr += SYSCALL_NR_32BIT;
		args[0] = (__u32)regs->bx;
		args[1] = (__u32)regs->cx;
		args[2] = (__u32)regs->dx;
		args[3] = (__u32)regs->si;
		args[4] = (__u32)regs->di;
		args[5] = (__u32)regs->bp;
	} else {
		args[0] = regs->di;
		args[1] = regs->si;
		args[2] = regs->dx;
		args[3] = regs->r10;
		args[4] = regs->r8;
		args[5] = regs->r9;
	}
	/* A number beyond one table must not be read as one of the other. */
	if (id >= SYSCALL_NR_32BIT)
		target->syscall_nr = id < SYSCALL_RULE_COUNT ? SYSCALL_RULE_COUNT - 1 : id;
}

static __always_inline void describe_call(struct event_syscall *event, const struct target *target,
					  __u64 duration, __u64 ret, __u64 flags)
{
	event->nr = target->syscall_nr;
	event->duration_ns = duration;
	event->ret = ret;
	event->arg0 = target->syscall_args[0];
	event->arg1 = target->syscall_args[1];
	event->arg2 = target->syscall_args[2];
	event->arg3 = target->syscall_args[3];
	event->arg4 = target->syscall_args[4];
	event->arg5 = target->syscall_args[5];
	event->flags = flags;
	event->path = 0;
}

/* False if the path may be longer than `room`, and nothing was written. */
static __always_inline bool emit_call(struct target *target, __u64 start, __u64 ret, __u64 flags,
				      __u64 path, __u64 room)
{
	struct ticket ticket;
	__u64 now = bpf_ktime_get_ns();
	syscall_record *record =
		record_begin(&ticket, target, EVENT_syscall, now, sizeof(*record) + room);
	if (!record)
		return true;
	describe_call(&record->event, target, start ? now - start : 0, ret, flags);
	if (room) {
		long size = bpf_probe_read_user_str(record->path, room, (void *)path) - 1;
		if (room == SHORT_PATH_SIZE && size == SHORT_PATH_SIZE - 1) {
			record_discard(&ticket, record);
			return false;
		}
		size = size > 0 ? size : 0;
		record->event.path = SPAN_OF(record, path, size);
		record->header.size = sizeof(*record) + size;
	}
	record_commit(&ticket, record);
	return true;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_sys_enter, struct pt_regs *regs, long id)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_state(task);
	/* A dormant target's entries are noted, for the exec that wakes it. */
	if (!target || recording_stopped)
		return 0;
	note_entry(target, task, regs, id);
	target->made_syscall = true;
	target->syscall_start = rule_for(target->syscall_nr)->record ? bpf_ktime_get_ns() : 0;
	return 0;
}

/* An exit with no entry: the call began before the attach, or seccomp answered it. */
static __always_inline bool note_missed_entry(struct target *target, struct task_struct *task,
					      struct pt_regs *regs, __u64 *start, __u64 *flags)
{
	bool first = !target->made_syscall;
	target->made_syscall = true;
	/* A child's return from clone is its parent's call. */
	if ((first && target->born) || (long)regs->orig_ax < 0)
		return false;
	note_entry(target, task, regs, regs->orig_ax);
	*start = first ? target->since : 0;
	*flags = first ? SYSCALL_BEGAN_EARLIER : 0;
	return rule_for(target->syscall_nr)->record;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_sys_exit, struct pt_regs *regs, long ret)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_even_if_paused(task);
	if (!target)
		return 0;
	__u64 start = target->syscall_start, flags = 0;
	target->syscall_start = 0;
	if ((!start && !note_missed_entry(target, task, regs, &start, &flags)) || recording_paused)
		return 0;

	const volatile struct syscall_rule *rule = rule_for(target->syscall_nr);
	__u64 path_arg = rule->path_arg;
	if (!path_arg || path_arg > 6) {
		emit_call(target, start, ret, flags, 0, 0);
		return 0;
	}
	/*
	 * By now the kernel has touched the path's page. An exec has replaced it, and left a copy
	 * of the path after the new environment.
	 */
	__u64 path = target->syscall_args[path_arg - 1];
	if (rule->is_exec && !ret)
		path = BPF_CORE_READ(task, mm, env_end);
	if (!emit_call(target, start, ret, flags, path, SHORT_PATH_SIZE))
		emit_call(target, start, ret, flags, path, PAGE_SIZE);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit_in_syscall, struct task_struct *task)
{
	struct target *target = target_of(task);
	if (target && target->syscall_start)
		emit_call(target, target->syscall_start, 0, SYSCALL_NO_RETURN, 0, 0);
	return 0;
}

SEC("iter/task")
int unfinished_syscalls(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct target *target = task ? target_state(task) : NULL;
	if (!target || target->status != TARGET_LIVE || recording_paused)
		return 0;
	__u64 start = target->syscall_start, flags = SYSCALL_UNFINISHED;
	if (!target->made_syscall && !target->born && task->__state && task->mm &&
	    !(task->flags & PF_KTHREAD)) {
		struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
		if ((long)regs->orig_ax < 0)
			return 0;
		note_entry(target, task, regs, regs->orig_ax);
		start = target->since;
		flags |= SYSCALL_BEGAN_EARLIER;
	}
	const volatile struct syscall_rule *rule = rule_for(target->syscall_nr);
	if (!start || !rule->record)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	RECORD_OF(syscall)
	record = {
		{ now, target->pid, target->tid, EVENT_syscall, RECORD_NO_CPU, sizeof(record) },
	};
	describe_call(&record.event, target, now - start, 0, flags);
	bpf_seq_write(ctx->meta->seq, &record, sizeof(record));
	return 0;
}
