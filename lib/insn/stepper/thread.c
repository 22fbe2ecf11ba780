#include "insn/stepper/thread.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/util.h"
#include "sys/procfs.h"

#define TRAP_BIT (1ULL << (SIGTRAP - 1))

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
	return (long)tracee_syscall(&thread->regs) >= 0;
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
	if (thread->blocks_trap &&
	    !(in_syscall(thread) && (long)tracee_result(&thread->regs) == -EINTR))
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
	if (tracee_flags(&thread->regs) & TRAP_FLAG) {
		tracee_flags(&thread->regs) &= ~TRAP_FLAG;
		thread_request(thread, PTRACE_SETREGS, 0, (uintptr_t)&thread->regs);
	}
	thread->borrowed = false;
}

/* The processor's breakpoints change no code, so neither a fork nor a checksum sees them. */
bool thread_arm(struct thread *thread, const struct stepper_entries *entries)
{
	if (thread->armed == (entries != NULL))
		return true;
	/* The ledger must never say less than is so. */
	thread->armed = true;
	if (entries)
		thread->blocks_trap = mask_get(thread) & TRAP_BIT;
	else if (thread->entry_sp)
		trap_block_again(thread);
	bool done = tracee_set_breakpoints(thread->tid, entries ? entries->addresses : NULL,
					   entries ? entries->count : 0);
	thread->armed = entries;
	return done;
}

bool thread_restarts_syscall(const struct thread *thread)
{
	long error = -(long)tracee_result(&thread->regs);
	return in_syscall(thread) && ((error >= ERESTARTSYS && error <= ERESTARTNOHAND) ||
				      error == ERESTART_RESTARTBLOCK);
}

/* signal(7) lists the calls that fail after any stop. */
static bool call_fails_when_stopped(const struct thread *thread)
{
	static const unsigned waits[] = {
		SYS_epoll_wait, SYS_epoll_pwait,     SYS_epoll_pwait2, SYS_semop,
		SYS_semtimedop, SYS_rt_sigtimedwait, SYS_io_getevents, SYS_accept,
		SYS_accept4,	SYS_recvfrom,	     SYS_recvmsg,      SYS_recvmmsg,
		SYS_sendto,	SYS_sendmsg,	     SYS_read,	       SYS_readv,
		SYS_write,	SYS_writev,
	};
	for (size_t i = 0; i < ARRAY_SIZE(waits); i++)
		if (tracee_syscall(&thread->regs) == waits[i])
			return true;
	return false;
}

/* If a handler does run, the call still fails with EINTR. */
void thread_hide_interruption(struct thread *thread)
{
	long error = -(long)tracee_result(&thread->regs);
	/* A timed wait would go on by restart_syscall(2), which a seccomp filter may punish. */
	bool is_confined = error == ERESTART_RESTARTBLOCK && in_syscall(thread) &&
			   procfs_status_id((uint32_t)thread->tid, "Seccomp", 0);
	if (is_confined || (error == EINTR && call_fails_when_stopped(thread))) {
		tracee_result(&thread->regs) = (uint64_t)-ERESTARTNOHAND;
		thread_request(thread, PTRACE_SETREGS, 0, (uintptr_t)&thread->regs);
	}
}

bool thread_execs_privileged(const struct thread *thread, int memory_fd)
{
	const tracee_registers *regs = &thread->regs;
	bool at = tracee_syscall(regs) == SYS_execveat;
	if (!at && tracee_syscall(regs) != SYS_execve)
		return false;
	char name[PATH_MAX] = "", path[PATH_MAX + 64];
	if (pread(memory_fd, name, sizeof(name) - 1,
		  (off_t)(at ? tracee_argument(regs, 1) : tracee_argument(regs, 0))) <= 0)
		return false;
	if (*name == '/' || !at || (int)tracee_argument(regs, 0) == AT_FDCWD)
		snprintf(path, sizeof(path), "/proc/%u/%s/%s", thread->tid,
			 *name == '/' ? "root" : "cwd", name);
	else
		snprintf(path, sizeof(path), "/proc/%u/fd/%d%s%s", thread->tid,
			 (int)tracee_argument(regs, 0), *name ? "/" : "", name);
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
