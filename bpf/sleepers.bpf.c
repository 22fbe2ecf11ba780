// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Takes the stacks of threads that are asleep, from outside. A thread that never wakes passes no
 * other probe, and it is the one that explains a hang.
 */
#include <linux/futex.h>

#include "lock_sleepers.h"
#include "runtime.h"
#include "thinning.h"

#define THREAD_SEARCH_LIMIT 4096
#define MUTEX_CONTENDED 2
#define MUTEX_OWNER_OFFSET 8 /* In glibc's pthread_mutex_t. */
/* In its pthread_rwlock_t, readers wait on the word at 8 and writers on that at 12. */
#define RWLOCK_WRITE_LOCKED 3
#define RWLOCK_WRITER_DISTANCE 16 /* From the first of those. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___threads {
	struct list_head___threads *next;
};

struct signal_struct___threads {
	int nr_threads;
};

struct task_struct___threads {
	struct list_head___threads thread_node;
	struct signal_struct___threads *signal;
};

#pragma clang attribute pop

/* The collector sets both before each pass. What is left of the second limits the ring's use. */
__u64 sleepers_blocked_before = 0;
__s64 sleepers_bytes_left = 0;
/* A patient pass leaves a thread whose memory is locked for a later one, and says that it has. */
bool sleepers_patient = false;
bool sleepers_postponed = false;

struct foreign_copy {
	struct target *target;
	struct task_struct *task;
	__u64 time, next, end;
};

/* Of the stack that is being copied. In the loop's own state, the verifier would follow its value.
 */
__u64 sleeper_bytes_spent = 0;

struct page_words {
	__u64 at[PAGE_SIZE / sizeof(__u64)];
};

/* Read from outside, a page that was never touched is not missing, but zeros. */
__noinline int page_is_zero(const struct page_words *page)
{
	if (!page)
		return false;
	__u64 any = 0;
#pragma clang loop unroll_count(16)
	for (__u32 i = 0; i < PAGE_SIZE / sizeof(__u64); i++)
		any |= page->at[i];
	return !any;
}

static long foreign_copy_page(__u32 index, struct foreign_copy *copy)
{
	__u64 address = copy->next, size = PAGE_SIZE - address % PAGE_SIZE;
	if (address >= copy->end || sleeper_bytes_spent >= stack_copy_limit)
		return 1;
	copy->next += size;
	struct ticket ticket;
	struct raw_stack_memory *record = record_begin(&ticket, copy->target, RAW_STACK_MEMORY,
						       copy->time, sizeof(*record) + size);
	if (!record)
		return 1;
	record->address = address;
	long failed = bpf_copy_from_user_task(record->bytes, size, (void *)address, copy->task, 0);
	bool is_hole = size == PAGE_SIZE && page_is_zero((const void *)record->bytes);
	if (failed || is_hole)
		record->header.size = 0;
	record_commit(&ticket, record);
	sleeper_bytes_spent += is_hole ? size / HOLE_SHARE : size;
	sleepers_bytes_left -= size;
	return failed != 0;
}

static __always_inline void foreign_user_stack(struct target *target, struct task_struct *task,
					       __u64 time)
{
	struct ticket ticket;
	struct raw_stack_regs *record =
		record_begin(&ticket, target, RAW_STACK_REGS, time, REGS_RECORD_SIZE);
	if (!record)
		return;
	record->header.cpu = RECORD_NO_CPU; /* Taken from outside. */
	stack_save_registers(record, task);
	__u64 sp = regs_sp(task_regs(task));
	/* A goroutine's bounds would be read from the collector's memory, so none is offered. */
	struct stack_span span = { sp, stack_top(task, sp, 0) };
	record->top = span.top;
	record_commit(&ticket, record);
	struct foreign_copy copy = { target, task, time, stack_span_start(&span),
				     span.top ?: span.sp + stack_copy_limit / BLIND_SHARE };
	sleeper_bytes_spent = 0;
	bpf_loop(STACK_SPAN_LIMIT / PAGE_SIZE, foreign_copy_page, &copy, 0);
}

struct thread_search {
	__u64 node; /* In the ring of a process's threads, one link of which is not a thread's. */
	__u32 inner_tid, tid;
};

static long thread_search_step(__u32 index, struct thread_search *search)
{
	struct list_head___threads *node = (void *)search->node;
	search->node = (__u64)BPF_CORE_READ(node, next);
	struct task_struct *task = (void *)search->node -
				   bpf_core_field_offset(struct task_struct___threads, thread_node);
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *innermost = (void *)pid + bpf_core_field_offset(pid->numbers) +
				 (__u64)BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);
	if ((__u32)BPF_CORE_READ(innermost, nr) != search->inner_tid)
		return 0;
	search->tid = pid_number((__u64)pid);
	return 1;
}

/* Our number for the thread of the task's process that goes by this one in its container; or 0. */
__noinline __u32 thread_translate(__u64 task, __u32 inner_tid)
{
	if (!inner_tid || BPF_CORE_READ((struct task_struct *)task, thread_pid, level) == pid_level)
		return inner_tid;
	struct thread_search search = {
		task + bpf_core_field_offset(struct task_struct___threads, thread_node),
		inner_tid,
	};
	__u32 links = BPF_CORE_READ((struct task_struct___threads *)task, signal, nr_threads) + 1;
	bpf_loop(links < THREAD_SEARCH_LIMIT ? links : THREAD_SEARCH_LIMIT, thread_search_step,
		 &search, 0);
	return search.tid;
}

/* A guess, which the writer keeps only if it names a thread of the process. */
static __always_inline __u32 mutex_owner(struct task_struct *task)
{
	__u64 args[6];
	regs_syscall_arguments(task_regs(task), false, args);
	__u32 command = args[1] & FUTEX_CMD_MASK, owner = 0;
	bool inherits = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
	__u64 place = inherits				  ? args[0]
		      : (__u32)args[2] == MUTEX_CONTENDED ? args[0] + MUTEX_OWNER_OFFSET
		      : (__u32)args[2] == RWLOCK_WRITE_LOCKED && command == FUTEX_WAIT_BITSET
			      ? (args[0] & ~7ULL) + RWLOCK_WRITER_DISTANCE
			      : 0;
	if (place)
		bpf_copy_from_user_task(&owner, sizeof(owner), (void *)place, task, 0);
	return thread_translate(address_of(task), owner & FUTEX_TID_MASK);
}

/* A socket with a timeout is waited for in a poll() of it alone. ~0 for any other wait. */
static __always_inline __u32 only_polled_fd(struct task_struct *task, __u32 syscall)
{
	__u64 args[6];
	__u32 fd;
	regs_syscall_arguments(task_regs(task), false, args);
	if (syscall > SYSCALL_NR_32BIT || args[1] != 1 ||
	    bpf_copy_from_user_task(&fd, sizeof(fd), (void *)args[0], task, 0))
		return ~0U;
	return fd;
}

/* pthread_join() waits on a shared futex, which holds the id of the thread until that ends. */
static __always_inline bool only_threads_wake(struct task_struct *task)
{
	__u64 args[6];
	regs_syscall_arguments(task_regs(task), false, args);
	bool joins = args[1] == (FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME) &&
		     (__u32)args[2] > RWLOCK_WRITE_LOCKED;
	return (args[1] & FUTEX_PRIVATE_FLAG || joins) && !args[3];
}

static __always_inline bool is_asleep(struct task_struct *task)
{
	return task->__state && !task_is_on_cpu(task);
}

SEC("iter.s/task")
int describe_sleepers(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct target *target = task ? target_state(task) : NULL;
	if (!target || target->status != TARGET_LIVE || recording_paused ||
	    target->wait_described || target->blocked_since > sleepers_blocked_before ||
	    !is_asleep(task) || sleepers_bytes_left <= 0 || !target_check(target, task))
		return 0;
	bool readable = memory_is_readable(task);
	if (!readable && sleepers_patient && task->mm && !(task->flags & PF_KTHREAD)) {
		sleepers_postponed = true;
		return 0;
	}

	__u64 now = bpf_ktime_get_ns(), switches = task->nvcsw, file = 0;
	__u32 syscall = target->blocked_since ? target->wait_syscall : task_syscall(task),
	      owner = 0;
	/* A reader must know that the thread is blocked before it hears where. */
	thinned_switches_flush(target, now);
	const volatile struct syscall_rule *rule = rule_for((__u32)(syscall - 1));
	if (rule->fd_arg == 1)
		file = file_identify(target, task, task_first_argument(task, syscall), now, false);
	else if (readable && rule->poll_method == POLL_ARRAY)
		file = file_identify(target, task, only_polled_fd(task, syscall), now, false);
	if (!target->has_switched) {
		placement_check(target, task, now);
		lock_sleeper_explain(target, task, syscall, now);
	}
	stack_capture_kernel(NULL, task, target, now);
	sleepers_bytes_left -= sizeof(struct raw_stack_kernel);
	if (readable) {
		foreign_user_stack(target, task, now);
		owner = rule->flags & RULE_FUTEX ? mutex_owner(task) : 0;
	}
	barrier();
	if (!is_asleep(task) || task->nvcsw != switches)
		return 0;

	struct ticket ticket;
	struct raw_wait *record = wait_begin(&ticket, target, task, now, syscall);
	if (!record)
		return 0;
	record->header.cpu = RECORD_NO_CPU;
	target->wait_provisional = syscall && runtime_plan_of(target);
	record->flags = WAIT_ONGOING | (target->wait_provisional ? WAIT_PROVISIONAL : 0);
	if (rule->flags & RULE_FUTEX && only_threads_wake(task))
		record->flags |= WAIT_ONLY_THREADS_WAKE;
	record->owner_tid = owner;
	record->file = file;
	record_commit(&ticket, record);
	target->wait_described = true;
	return 0;
}
