// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* One record for each syscall, written at its exit. */
#include "go.h"
#include "outside.h"
#include "retransmits.h"
#include "syscall_copy.h"
#include "thinning.h"
#include "threads.h"
#include "transfers.h"
#include "waits.h"

#define UNFINISHED_PATH_SIZE 256
#define PROT_EXEC 4

const volatile struct syscall_options syscall_options = { 0 };

/* What is copied is gathered here first, so that its record takes no more room than it needs. */
struct copies {
	__u16 path_size, detail_size, data_size;
	char bytes[3 * SYSCALL_TEXT_LIMIT + 8];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct copies);
} syscall_copies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct raw_syscall) + UNFINISHED_PATH_SIZE);
} unfinished_record SEC(".maps");

static __always_inline void note_entry(struct target *target, struct task_struct *task,
				       struct pt_regs *regs, __u32 id)
{
	bool is_32bit = task_syscall_is_32bit(task);
	target->syscall_nr = id + (is_32bit ? SYSCALL_NR_32BIT : 0);
	regs_syscall_arguments(regs, is_32bit, target->syscall_args);
	/* A number beyond one table must not be read as one of the other. */
	if (id >= SYSCALL_NR_32BIT)
		target->syscall_nr = id < SYSCALL_RULE_COUNT ? SYSCALL_RULE_COUNT - 1 : id;
}

static __always_inline void describe_call(struct raw_syscall *record, const struct target *target,
					  __u64 duration, __u64 flags)
{
	record->nr = target->syscall_nr;
	record->flags = flags;
	record->path_size = record->detail_size = record->data_size = 0;
	record->duration_ns = duration;
	record->ret = record->file = record->new_file = record->goroutine = 0;
	__builtin_memcpy(record->args, target->syscall_args, sizeof(record->args));
}

static __always_inline __u64 argument_file(struct target *target, struct task_struct *task,
					   const volatile struct syscall_rule *rule, __u64 now)
{
	if (!rule->fd_arg)
		return 0;
	return file_identify(target, task, syscall_argument(target, rule->fd_arg), now,
			     rule->flags & RULE_READDRESSES);
}

static __always_inline int syscall_entered(struct pt_regs *regs, long id)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_state(task);
	/* A dormant target's entries are noted, for the exec that wakes it. */
	if (!target || recording_stopped)
		return 0;
	note_entry(target, task, regs, id);
	const volatile struct syscall_rule *rule = rule_for(target->syscall_nr);
	target->made_syscall = true;
	target->syscall_start = rule->flags & RULE_RECORD ? bpf_ktime_get_ns() : 0;
	if (rule->flags & RULE_CLOSES)
		target->closed_file =
			target->syscall_start && target_of(task)
				? argument_file(target, task, rule, target->syscall_start)
				: 0;
	if (call_transfers(target))
		transfer_enter(target);
	return 0;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_sys_enter, struct pt_regs *regs, long id)
{
	return syscall_entered(regs, id);
}

/* An exit with no entry: the call began before the attach, or seccomp answered it. */
static __always_inline bool note_missed_entry(struct target *target, struct task_struct *task,
					      struct pt_regs *regs, __u64 *start, __u64 *flags)
{
	bool first = !target->made_syscall;
	target->made_syscall = true;
	/* A child's return from clone is its parent's call. */
	if ((first && target->born) || regs_syscall_id(regs) < 0)
		return false;
	note_entry(target, task, regs, regs_syscall_id(regs));
	*start = first ? target->since : 0;
	*flags = first ? SYSCALL_BEGAN_EARLIER : 0;
	return rule_for(target->syscall_nr)->flags & RULE_RECORD;
}

/* A function of its own, so that the verifier goes through it once. */
__noinline int copies_gather(struct copies *copies, struct target *target, long ret,
			     __u64 exec_path)
{
	if (!copies || !target)
		return 0;
	const volatile struct syscall_rule *rule = rule_for(target->syscall_nr);
	__u64 path = exec_path ?: syscall_argument(target, rule->path_arg);
	__u64 size = path ? copy_string(copies->bytes, path) % SYSCALL_TEXT_LIMIT : 0;
	copies->path_size = size;
	copies->detail_size = copy_detail(copies->bytes + size, target, rule, ret);
	copies->data_size = 0;
	barrier();
	size += copies->detail_size % SYSCALL_TEXT_LIMIT;
	if (syscall_options.data_limit)
		copies->data_size = copy_data(copies->bytes + size, target, rule, ret,
					      syscall_options.data_limit);
	return 0;
}

static __always_inline struct copies *copies_get(struct target *target, struct task_struct *task,
						 __u32 rule_flags, long ret)
{
	__u32 key = 0;
	struct copies *copies = bpf_map_lookup_elem(&syscall_copies, &key);
	/* An exec has replaced the path's page, and left a copy after the new environment. */
	if (copies)
		copies_gather(copies, target, ret,
			      rule_flags & RULE_EXEC && !ret ? BPF_CORE_READ(task, mm, env_end)
							     : 0);
	return copies;
}

/* What a call's record has had to find out, and its transfer need not again. */
struct call_end {
	__u64 time, file;
};

static __always_inline void emit_call(struct target *target, struct task_struct *task, __u64 start,
				      __u64 flags, long ret, struct call_end *end)
{
	const volatile struct syscall_rule *rule = rule_for(target->syscall_nr);
	__u64 now = end->time, new_file = 0, size = 0;
	__u32 rule_flags = rule->flags;
	__u64 file = rule_flags & RULE_CLOSES ? target->closed_file
					      : argument_file(target, task, rule, now);
	if (rule_flags & RULE_NEW_FD && ret >= 0)
		new_file = file_identify(target, task, ret, now, false);
	end->file = file;
	if (tcp_is_checked && file && rule_flags & RULE_READDRESSES)
		connect_check((__u64)task_file(task, target->syscall_args[0]), file);
	if (tcp_is_checked && file && new_file)
		accept_queue_check(target, (__u64)task_file(task, target->syscall_args[0]), file,
				   now);
	if (target->wait_longest)
		wait_explain(target, task, now, file, polled_file(target, ret, now));
	else if (syscall_options.stacks)
		stack_capture_user(target, now);
	struct copies *copies =
		rule_flags & RULE_COPIES ? copies_get(target, task, rule_flags, ret) : NULL;
	if (copies)
		size = copies->path_size + copies->detail_size + copies->data_size;
	barrier_var(size);
	if (size > sizeof(copies->bytes))
		return;

	struct ticket ticket;
	struct raw_syscall *record =
		record_begin(&ticket, target, RAW_SYSCALL, now, sizeof(*record) + size);
	if (!record)
		return;
	describe_call(record, target, start ? now - start : 0, flags | target->next_call_flags);
	target->next_call_flags = 0;
	record->ret = ret;
	record->file = file;
	record->new_file = new_file;
	if (go_plans_exist)
		record->goroutine = goroutine_id(target);
	if (copies && size) {
		record->path_size = copies->path_size;
		record->detail_size = copies->detail_size;
		record->data_size = copies->data_size;
		bpf_probe_read_kernel(record->bytes, size, copies->bytes);
	}
	/* The first two are 0 or 1. Branches would multiply the verifier's paths. */
	ticket.wake |= mapping_wakeups_off & rule_for(target->syscall_nr)->may_map_code &
		       target->syscall_args[2] / PROT_EXEC;
	record_commit(&ticket, record);
}

static __always_inline int syscall_exited(struct pt_regs *regs, long ret)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_even_if_paused(task);
	if (!target)
		return 0;
	__u64 start = target->syscall_start, flags = 0;
	target->syscall_start = 0;
	bool recorded = start || note_missed_entry(target, task, regs, &start, &flags);
	struct call_end end = { recorded || target->wait_longest ? bpf_ktime_get_ns() : 0 };
	if (recording_paused) {
		target->wait_longest = 0;
	} else if (recorded && !syscall_thin(target, ret, start ? end.time - start : 0)) {
		emit_call(target, task, start, flags, ret, &end);
	} else if (target->wait_longest) {
		wait_explain(target, task, end.time, 0, polled_file(target, ret, end.time));
	}
	/* The numbers differ for a child that returns from clone, having entered nothing. */
	if (call_transfers(target) && regs_syscall_id(regs) == target->syscall_nr)
		transfer_exit(target, ret, end.time, end.file);
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_sys_exit, struct pt_regs *regs, long ret)
{
	return syscall_exited(regs, ret);
}

/*
 * The same two hooks by way of perf, which is slower but cannot be preempted; see
 * daemon/collector/preemption.c. They give 1 so that other tools' perf events go on.
 */
struct syscall_entry {
	__u64 common;
	long id, ret;
};

SEC("tracepoint")
int on_perf_enter(struct syscall_entry *entry)
{
	syscall_entered(task_regs(bpf_get_current_task_btf()), entry->id);
	return 1;
}

SEC("tracepoint")
int on_perf_exit(struct syscall_entry *entry)
{
	syscall_exited(task_regs(bpf_get_current_task_btf()), entry->ret);
	return 1;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit_in_syscall, struct task_struct *task)
{
	struct target *target = target_of(task);
	if (!target || !target->syscall_start)
		return 0;
	struct ticket ticket;
	__u64 now = bpf_ktime_get_ns();
	struct raw_syscall *record =
		record_begin(&ticket, target, RAW_SYSCALL, now, sizeof(*record));
	if (!record)
		return 0;
	describe_call(record, target, now - target->syscall_start,
		      SYSCALL_NO_RETURN | target->next_call_flags);
	record_commit(&ticket, record);
	return 0;
}

/* The length of as much of the path as fits, read up to a page's edge and then on from there. */
static __always_inline __u64 unfinished_path(char *to, struct task_struct *task, __u64 path)
{
	__u64 first = PAGE_SIZE - path % PAGE_SIZE, size = 0;
	if (bpf_copy_from_user_task(to, UNFINISHED_PATH_SIZE, (void *)path, task, 0) &&
	    first < UNFINISHED_PATH_SIZE)
		bpf_copy_from_user_task(to, first, (void *)path, task, 0);
	while (size < UNFINISHED_PATH_SIZE && to[size])
		size++;
	return size;
}

SEC("iter.s/task")
int unfinished_syscalls(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct target *target = task ? target_state(task) : NULL;
	if (!target || target->status != TARGET_LIVE || recording_paused ||
	    !target_check(target, task))
		return 0;
	__u64 start = target->syscall_start, flags = SYSCALL_UNFINISHED | target->next_call_flags;
	if (!target->made_syscall && !target->born && task->__state && task->mm &&
	    !(task->flags & PF_KTHREAD)) {
		struct pt_regs *regs = task_regs(task);
		if (regs_syscall_id(regs) < 0)
			return 0;
		note_entry(target, task, regs, regs_syscall_id(regs));
		start = target->since;
		flags |= SYSCALL_BEGAN_EARLIER;
	}
	const volatile struct syscall_rule *rule = rule_for(target->syscall_nr);
	if (!start || !(rule->flags & RULE_RECORD))
		return 0;

	__u64 now = bpf_ktime_get_ns(), path = syscall_argument(target, rule->path_arg);
	/* The file's record goes through a ring, and must sort before this one. */
	__u64 file = argument_file(target, task, rule, now - 1);
	__u32 key = 0;
	struct raw_syscall *record = bpf_map_lookup_elem(&unfinished_record, &key);
	if (!record)
		return 0;
	describe_call(record, target, now - start, flags);
	record->file = file;
	if (go_plans_exist && memory_is_readable(task))
		record->goroutine = goroutine_id_of(target, task, true);
	__u64 size =
		path && memory_is_readable(task) ? unfinished_path(record->bytes, task, path) : 0;
	record->path_size = size;
	size = (sizeof(*record) + size + 7) & ~7ULL;
	record->header =
		(struct record){ now, target->pid, target->tid, RAW_SYSCALL, RECORD_NO_CPU, size };
	bpf_seq_write(ctx->meta->seq, record, size);
	return 0;
}
