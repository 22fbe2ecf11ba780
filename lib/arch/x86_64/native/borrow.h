/* Borrowing a stopped thread for a system call, so that it finds its own way back. */
#pragma once

#include "tracee.h"

/*
 * mov %rsi, (%rdi); syscall; nine pops; ret $128. None of these changes a flag or a vector
 * register, and the return steps over the red zone.
 */
#define BORROW_CODE \
	"\x48\x89\x37\x0f\x05\x58\x5f\x5e\x5a\x41\x5a\x41\x58\x41\x59\x59\x41\x5b\xc2\x80\x00"
#define BORROW_STORE_ENTRY 0 /* First stores its second argument at its first. */
#define BORROW_SYSCALL_ENTRY 3
#define BORROW_RED_ZONE 128
#define BORROW_AUDIT_ARCH AUDIT_ARCH_X86_64

#define tracee_thread_pointer(regs) ((regs)->fs_base)

/* What that code pops. */
struct borrow_frame {
	uint64_t words[10];
};

static inline struct borrow_frame borrow_frame_of(const tracee_registers *regs)
{
	return (struct borrow_frame){ { regs->rax, regs->rdi, regs->rsi, regs->rdx, regs->r10,
					regs->r8, regs->r9, regs->rcx, regs->r11, regs->rip } };
}
