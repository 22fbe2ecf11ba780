/* The registers of a thread that ptrace has stopped. */
#pragma once

#include <sys/user.h>

#include "arch/x86_64/x86.h"

#define SYSCALL_INSTRUCTION_SIZE 2
#define TRAP_FLAG 0x100

typedef struct user_regs_struct tracee_registers;

/* Each of these is a register, and can be assigned to. */
#define tracee_ip(regs) ((regs)->rip)
#define tracee_sp(regs) ((regs)->rsp)
#define tracee_flags(regs) ((regs)->eflags)
#define tracee_result(regs) ((regs)->rax)
#define tracee_syscall(regs) ((regs)->orig_rax) /* Negative outside one. */
#define tracee_argument(regs, index)                                             \
	(*((unsigned long long *[]){ (void *)&(regs)->rdi, (void *)&(regs)->rsi, \
				     (void *)&(regs)->rdx, (void *)&(regs)->r10, \
				     (void *)&(regs)->r8, (void *)&(regs)->r9 })[index])

#define tracee_is_64bit(regs) ((regs)->cs == 0x33)

bool tracee_set_ip(uint32_t tid, uint64_t ip);
/* Puts execution breakpoints at these addresses, in place of any others. */
bool tracee_set_breakpoints(uint32_t tid, const uint64_t *addresses, size_t count);

void tracee_for_decoder(const tracee_registers *regs, struct x86_registers *ret);
bool tracee_vectors(uint32_t tid, struct x86_vectors *ret);
