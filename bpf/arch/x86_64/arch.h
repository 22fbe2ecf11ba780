/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* x86-64's part of the kernel's structures, and what its registers mean. kernel.h includes it. */
#pragma once

#include <asm/unistd_64.h>

/* The smallest page: all of an aligned run of this size is readable, or none of it. */
#define PAGE_SIZE 4096
/* Where a signal's ucontext_t has the stack pointer of the code that it interrupted. */
#define SIGNAL_CONTEXT_SP_OFFSET 160
#define SAVED_REGISTER_COUNT 21
#define SAVED_IP_INDEX 16
/* The byte that a uprobe's trap leaves just before ip; 0 if it leaves ip alone. */
#define BREAKPOINT_BEFORE_IP 0xcc
/* Of the eight bytes before ip: "mov $15, %rax; syscall". */
#define code_calls_sigreturn(word) ((word) >> 16 == 0x050f0000000f)
#define RED_ZONE_SIZE 128
#define CALL_PUSH_SIZE 8
#define SYSCALL_BASE 0

#define TS_COMPAT 2
#define USER_CS_64BIT 0x33

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	unsigned long orig_ax, ip, cs, flags, sp, ss;
};

struct thread_info {
	__u32 status;
};

struct thread_struct {
	unsigned long fsbase;
};

#pragma clang attribute pop

/* The ABI's struct bpf_perf_event_data, whose header wants the user-space struct pt_regs. */
struct overflow {
	__u64 regs[17], cs, more_regs[3];
	__u64 period, addr;
};

/* x86 keeps stores in order, so only the compiler needs holding back. */
static __always_inline void store_release(__u64 *word, __u64 value)
{
	asm volatile("" ::: "memory");
	*(volatile __u64 *)word = value;
}

#define overflow_is_in_user(overflow) ((overflow)->cs & 3)

#define task_tls_base(task) ((task)->thread.fsbase)
#define task_thread_pointer task_tls_base /* pthread_self() */
#define task_syscall_is_32bit(task) ((task)->thread_info.status & TS_COMPAT)

#define regs_are_64bit(regs) (((regs)->cs & 0xffff) == USER_CS_64BIT)
#define regs_ip(regs) ((regs)->ip)
#define regs_sp(regs) ((regs)->sp)
#define regs_frame_pointer(regs) ((regs)->bp)
#define regs_flags(regs) ((regs)->flags)
#define regs_result(regs) ((regs)->ax)
/* In Go code, the runtime's g. */
#define regs_goroutine(regs) ((regs)->r14)
/* In PHP's interpreter, the instruction that it runs. */
#define regs_php_instruction(regs) ((regs)->r15)
/* Negative unless the task entered the kernel by a system call. */
#define regs_syscall_id(regs) ((long)(regs)->orig_ax)

/*
 * The six arguments of a system call, a C function or a Go function. All are loaded before any is
 * chosen, since the verifier refuses a computed offset into a program's context.
 */
static __always_inline void regs_syscall_arguments(struct pt_regs *regs, bool is_32bit, __u64 *args)
{
	if (is_32bit) {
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
}

static __always_inline void regs_call_arguments(struct pt_regs *regs, bool go, __u64 *args)
{
	__u64 ax = regs->ax, bx = regs->bx, cx = regs->cx, dx = regs->dx;
	__u64 si = regs->si, di = regs->di, r8 = regs->r8, r9 = regs->r9;
	asm volatile("" ::: "memory");
	args[0] = go ? ax : di;
	args[1] = go ? bx : si;
	args[2] = go ? cx : dx;
	args[3] = go ? di : cx;
	args[4] = go ? si : r8;
	args[5] = go ? r8 : r9;
}

/* At a function's first instruction or its return; 0 if it cannot be read. */
static __always_inline __u64 regs_return_address(struct pt_regs *regs)
{
	__u64 address;
	bpf_probe_read_user(&address, sizeof(address), (void *)regs->sp);
	return address;
}

/* Just after a return, the address that it went to. */
static __always_inline __u64 regs_returned_to(struct pt_regs *regs)
{
	__u64 address;
	bpf_probe_read_user(&address, sizeof(address), (void *)regs->sp - sizeof(address));
	return address;
}

/* The first sixteen general registers, as instructions number them. */
static __always_inline void regs_by_encoding(struct pt_regs *regs, __u64 *out)
{
	const __u64 values[] = { regs->ax,  regs->cx,  regs->dx,  regs->bx, regs->sp,  regs->bp,
				 regs->si,  regs->di,  regs->r8,  regs->r9, regs->r10, regs->r11,
				 regs->r12, regs->r13, regs->r14, regs->r15 };
	__builtin_memcpy(out, values, sizeof(values));
}
