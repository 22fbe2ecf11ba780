#include "insn/stepper/thread.h"

#include <asm/processor-flags.h>
#include <cpuid.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/util.h"

#define TRAP_BIT (1ULL << (SIGTRAP - 1))
#define DEBUG_CONTROL 7
#define XSTATE_LIMIT 16384

/* The kernel's own, which never reach a program. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

int thread_proc_open(uint32_t tid, const char *name, int flags)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
	return open(path, flags | O_CLOEXEC);
}

long thread_request(const struct thread *thread, enum __ptrace_request request, uintptr_t addr,
		    uintptr_t data)
{
	return ptrace(request, (pid_t)thread->tid, addr, data);
}

void thread_resume(struct thread *thread, enum __ptrace_request request, enum thread_state state)
{
	thread_request(thread, request, 0, (uintptr_t)thread->signal);
	thread->signal = 0;
	thread->listening = request == PTRACE_LISTEN;
	thread->state = state;
}

static uint64_t mask_get(const struct thread *thread)
{
	uint64_t mask = 0;
	thread_request(thread, PTRACE_GETSIGMASK, sizeof(mask), (uintptr_t)&mask);
	return mask;
}

static void mask_set(const struct thread *thread, uint64_t mask)
{
	thread_request(thread, PTRACE_SETSIGMASK, sizeof(mask), (uintptr_t)&mask);
}

static bool in_syscall(const struct thread *thread)
{
	return (long)thread->regs.orig_rax >= 0;
}

/*
 * A trap that finds SIGTRAP blocked unblocks it and resets its handler. And a step is over three
 * times as fast when tracer and thread share a CPU.
 */
void thread_borrow(struct thread *thread, int cpu)
{
	if (thread->borrowed)
		return;
	thread->borrowed = true;
	uint64_t mask = mask_get(thread);
	thread->blocks_trap = mask & TRAP_BIT;
	/* After an interrupted ppoll() and its kin, a new mask would lose the signal's turn. */
	if (thread->blocks_trap && !(in_syscall(thread) && (long)thread->regs.rax == -EINTR))
		mask_set(thread, mask & ~TRAP_BIT);

	cpu_set_t only;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	CPU_ZERO(&thread->own_cpus);
	if (!sched_getaffinity((pid_t)thread->tid, sizeof(only), &thread->own_cpus) &&
	    CPU_ISSET(cpu, &thread->own_cpus))
		sched_setaffinity((pid_t)thread->tid, sizeof(only), &only);
}

static void trap_block_again(struct thread *thread)
{
	uint64_t mask = thread->blocks_trap ? mask_get(thread) : TRAP_BIT;
	if (!(mask & TRAP_BIT))
		mask_set(thread, mask | TRAP_BIT);
}

void thread_give_back(struct thread *thread)
{
	if (!thread->borrowed)
		return;
	trap_block_again(thread);
	sched_setaffinity((pid_t)thread->tid, sizeof(thread->own_cpus), &thread->own_cpus);
	/* At a popf the kernel forgets that the flag is ours, and would leave it set. */
	if (thread->regs.eflags & X86_EFLAGS_TF) {
		thread->regs.eflags &= ~X86_EFLAGS_TF;
		thread_request(thread, PTRACE_SETREGS, 0, (uintptr_t)&thread->regs);
	}
	thread->borrowed = false;
}

static bool debug_register_set(const struct thread *thread, size_t number, uint64_t value)
{
	uintptr_t offset = offsetof(struct user, u_debugreg) + number * sizeof(value);
	return !thread_request(thread, PTRACE_POKEUSER, offset, value) || errno == ESRCH;
}

/* The processor's breakpoints change no code, so neither a fork nor a checksum sees them. */
bool thread_arm(struct thread *thread, const struct stepper_entries *entries)
{
	if (thread->armed == (entries != NULL))
		return true;
	/* The ledger must never say less than is so. */
	thread->armed = true;
	uint64_t control = 0;
	for (size_t i = 0; entries && i < entries->count; i++) {
		if (!debug_register_set(thread, i, entries->addresses[i]))
			return false;
		control |= 1u << (2 * i);
	}
	if (entries)
		thread->blocks_trap = mask_get(thread) & TRAP_BIT;
	else if (thread->entry_sp)
		trap_block_again(thread);
	bool done = debug_register_set(thread, DEBUG_CONTROL, control);
	thread->armed = entries;
	return done;
}

bool thread_restarts_syscall(const struct thread *thread)
{
	long error = -(long)thread->regs.rax;
	return in_syscall(thread) && ((error >= ERESTARTSYS && error <= ERESTARTNOHAND) ||
				      error == ERESTART_RESTARTBLOCK);
}

/* signal(7) lists the calls that fail after any stop. If a handler does run, they still will. */
void thread_hide_interruption(struct thread *thread)
{
	static const unsigned waits[] = {
		SYS_epoll_wait, SYS_epoll_pwait,     SYS_epoll_pwait2, SYS_semop,
		SYS_semtimedop, SYS_rt_sigtimedwait, SYS_io_getevents, SYS_accept,
		SYS_accept4,	SYS_recvfrom,	     SYS_recvmsg,      SYS_recvmmsg,
		SYS_sendto,	SYS_sendmsg,	     SYS_read,	       SYS_readv,
		SYS_write,	SYS_writev,
	};
	if ((long)thread->regs.rax != -EINTR)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(waits); i++) {
		if (thread->regs.orig_rax == waits[i]) {
			thread->regs.rax = (uint64_t)-ERESTARTNOHAND;
			thread_request(thread, PTRACE_SETREGS, 0, (uintptr_t)&thread->regs);
		}
	}
}

bool thread_execs_privileged(const struct thread *thread, int memory_fd)
{
	const struct user_regs_struct *regs = &thread->regs;
	bool at = regs->orig_rax == SYS_execveat;
	if (!at && regs->orig_rax != SYS_execve)
		return false;
	char name[PATH_MAX] = "", path[PATH_MAX + 64];
	if (pread(memory_fd, name, sizeof(name) - 1, (off_t)(at ? regs->rsi : regs->rdi)) <= 0)
		return false;
	if (*name == '/' || !at || (int)regs->rdi == AT_FDCWD)
		snprintf(path, sizeof(path), "/proc/%u/%s/%s", thread->tid,
			 *name == '/' ? "root" : "cwd", name);
	else
		snprintf(path, sizeof(path), "/proc/%u/fd/%d%s%s", thread->tid, (int)regs->rdi,
			 *name ? "/" : "", name);
	struct stat status;
	return !stat(path, &status) && (status.st_mode & (S_ISUID | S_ISGID) ||
					getxattr(path, "security.capability", NULL, 0) > 0);
}

bool thread_has_trap_pending(const struct thread *thread)
{
	siginfo_t info;
	struct __ptrace_peeksiginfo_args which = { .nr = 1 };
	for (; thread_request(thread, PTRACE_PEEKSIGINFO, (uintptr_t)&which, (uintptr_t)&info) > 0;
	     which.off++)
		if (info.si_signo == SIGTRAP && info.si_code > 0)
			return true;
	return false;
}

bool thread_handles_signal(const struct thread *thread, int signal)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/status", thread->tid);
	scoped(buf_deinit) struct buf status = { 0 };
	tracer_error_destroy(read_file_at(AT_FDCWD, path, MIB, &status));
	const char *line = status.size ? strstr((char *)status.data, "\nSigCgt:") : NULL;
	return line && strtoull(line + strlen("\nSigCgt:"), NULL, 16) >> (signal - 1) & 1;
}

void thread_registers(const struct thread *thread, struct x86_registers *ret)
{
	const struct user_regs_struct *r = &thread->regs;
	*ret = (struct x86_registers){
		.value = { r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->r8,
			   r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->fs_base,
			   r->gs_base, r->rip },
	};
}

/* Copies `count` registers' pieces of the saved state, each `size` bytes, `stride` apart. */
static void xstate_copy(struct bytes state, size_t offset, size_t count, size_t size, size_t stride,
			void *to)
{
	for (size_t i = 0; offset && offset + count * size <= state.size && i < count; i++)
		memcpy((char *)to + i * stride, state.data + offset + i * size, size);
}

bool thread_vectors(const struct thread *thread, struct x86_vectors *ret)
{
	enum {
		YMM_HIGH = 2,
		MASKS = 5,
		ZMM_HIGH,
		ZMM_MORE,
		PART_COUNT
	};
	/* In a virtual machine cpuid costs more than a step. */
	static unsigned offsets[PART_COUNT];
	if (!offsets[0]) {
		offsets[0] = offsetof(struct user_fpregs_struct, xmm_space);
		for (unsigned part = YMM_HIGH, unused; part < PART_COUNT; part++)
			__get_cpuid_count(0xd, part, &unused, &offsets[part], &unused, &unused);
	}
	unsigned char area[XSTATE_LIMIT];
	struct iovec filled = { area, sizeof(area) };
	if (thread_request(thread, PTRACE_GETREGSET, NT_X86_XSTATE, (uintptr_t)&filled) < 0)
		return false;
	struct bytes state = { area, filled.iov_len };
	*ret = (struct x86_vectors){ 0 };
	xstate_copy(state, offsets[0], 16, 16, 64, ret->zmm[0]);
	xstate_copy(state, offsets[YMM_HIGH], 16, 16, 64, ret->zmm[0] + 16);
	xstate_copy(state, offsets[ZMM_HIGH], 16, 32, 64, ret->zmm[0] + 32);
	xstate_copy(state, offsets[ZMM_MORE], 16, 64, 64, ret->zmm[16]);
	xstate_copy(state, offsets[MASKS], 8, 8, 8, ret->k);
	return true;
}
