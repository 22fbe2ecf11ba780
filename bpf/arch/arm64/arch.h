/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* arm64's part of the kernel's structures, and what its registers mean. kernel.h includes it. */
#pragma once

/* arm64's own header is not at hand in a cross-build. */
#define __NR_fcntl 25
#define __NR_flock 32
#define __NR_rt_sigreturn 139
#define __NR_prctl 167

/* The smallest page: all of an aligned run of this size is readable, or none of it. */
#define PAGE_SIZE 4096
/* Where a signal's ucontext_t has the stack pointer of the code that it interrupted. */
#define SIGNAL_CONTEXT_SP_OFFSET 432
#define SAVED_REGISTER_COUNT 34
#define SAVED_IP_INDEX 32
/* The byte that a uprobe's trap leaves just before ip; 0 if it leaves ip alone. */
#define BREAKPOINT_BEFORE_IP 0
/* There is none, but Go saves the frame pointer below the stack pointer. */
/* Of the eight bytes before ip: "mov x8, #139; svc #0". */
#define code_calls_sigreturn(word) ((word) == 0xd4000001d2801168)
#define RED_ZONE_SIZE 16
#define CALL_PUSH_SIZE 0
#define SYSCALL_BASE SYSCALL_BASE_ARM64

#define TIF_32BIT (1 << 22)
#define PSTATE_LEVEL 0xf
#define PSTATE_32BIT 0x10
#define CODE_ADDRESS_MASK ((1ULL << 48) - 1) /* Takes a signature off. */

/* In the C library's description of a thread, which ends at the thread pointer. */
#define GLIBC_TID_OFFSET 208
#define GLIBC_TID_TO_ROBUST_LIST 16
#define MUSL_THREAD_SIZE 200

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
	__u64 regs[31], sp, pc, pstate, orig_x0;
	__s32 syscallno;
};

struct thread_info {
	unsigned long flags;
};

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct___thread {
	struct thread_struct thread;
	int *clear_child_tid;
	struct robust_list_head *robust_list;
};

#pragma clang attribute pop

/* The ABI's struct bpf_perf_event_data, whose header wants the user-space struct pt_regs. */
struct overflow {
	__u64 regs[33], pstate;
	__u64 period, addr;
};

/* BPF has a store-release only from Linux 6.15. An exchange orders what comes before it, too. */
static __always_inline void store_release(__u64 *word, __u64 value)
{
	__sync_lock_test_and_set(word, value);
}

#define overflow_is_in_user(overflow) (!((overflow)->pstate & PSTATE_LEVEL))

/*
 * A program sets the register without the kernel, which reads it only at a switch. So this is 0 for
 * a first thread that has not yet left the CPU.
 */
#define task_tls_base(task) ((task)->thread.uw.tp_value)

/* pthread_self(). glibc's description varies in size, but it gives the kernel two of its fields. */
static __always_inline __u64 task_thread_pointer(void *task)
{
	struct task_struct___thread *thread = task;
	__u64 tid = (__u64)thread->clear_child_tid, base = task_tls_base(thread);
	if ((__u64)thread->robust_list == tid + GLIBC_TID_TO_ROBUST_LIST)
		return tid - GLIBC_TID_OFFSET;
	return base ? base - MUSL_THREAD_SIZE : 0;
}

#define task_syscall_is_32bit(task) ((task)->thread_info.flags & TIF_32BIT)

#define regs_are_64bit(r) (!((r)->pstate & PSTATE_32BIT))
#define regs_ip(r) ((r)->pc)
#define regs_sp(r) ((r)->sp)
#define regs_frame_pointer(r) ((r)->regs[29])
#define regs_flags(r) ((r)->pstate)
#define regs_result(r) ((r)->regs[0])
/* In Go code, the runtime's g. */
#define regs_goroutine(r) ((r)->regs[28])
/* In PHP's interpreter, the instruction that it runs. */
#define regs_php_instruction(r) ((r)->regs[28])
/* Negative unless the task entered the kernel by a system call. */
#define regs_syscall_id(r) ((long)(r)->syscallno)

/* The six arguments of a C function or a Go function. */
static __always_inline void regs_call_arguments(struct pt_regs *regs, bool go, __u64 *args)
{
	args[0] = regs->regs[0];
	args[1] = regs->regs[1];
	args[2] = regs->regs[2];
	args[3] = regs->regs[3];
	args[4] = regs->regs[4];
	args[5] = regs->regs[5];
}

/* The result replaces the first, of which the kernel keeps a copy. */
static __always_inline void regs_syscall_arguments(struct pt_regs *regs, bool is_32bit, __u64 *args)
{
	__u64 mask = is_32bit ? 0xffffffff : ~0ULL;
	args[0] = regs->orig_x0 & mask;
	args[1] = regs->regs[1] & mask;
	args[2] = regs->regs[2] & mask;
	args[3] = regs->regs[3] & mask;
	args[4] = regs->regs[4] & mask;
	args[5] = regs->regs[5] & mask;
}

/* At a function's first instruction or its return. */
static __always_inline __u64 regs_return_address(struct pt_regs *regs)
{
	return regs->regs[30] & CODE_ADDRESS_MASK;
}

/* Just after a return, the address that it went to. */
#define regs_returned_to regs_return_address

/* The first sixteen general registers, as instructions number them. */
static __always_inline void regs_by_encoding(struct pt_regs *regs, __u64 *out)
{
	bpf_probe_read_kernel(out, 16 * sizeof(*out), regs);
}
