/* One thread under ptrace: its stops, and the registers with which it is to go on. */
#include <linux/audit.h>
#include <linux/rseq.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "inject/state.h"

/* Without WNOWAIT, the kernel would forget the thread's signal, and lose it if we were killed. */
struct tracer_error *thread_await(struct inject *inject, struct held_thread *thread,
				  enum stop_kind *ret)
{
	siginfo_t info;
	thread->stopped = false;
	while (waitid(P_PID, thread->tid, &info,
		      WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD) < 0) {
		if (errno != EINTR)
			return tracer_error_create(ESRCH, "wait for thread %u", thread->tid);
		if (__atomic_load_n(&inject->overdue, __ATOMIC_RELAXED))
			return tracer_error_create(-ETIMEDOUT, "thread %u does not stop",
						   thread->tid);
	}
	if (info.si_code != CLD_TRAPPED)
		return tracer_error_create(ESRCH, "wait for thread %u", thread->tid);
	int signal = info.si_status & 0xff, event = info.si_status >> 8;
	*ret = event ? STOP_INTERRUPT : signal == (SIGTRAP | 0x80) ? STOP_SYSCALL : STOP_SIGNAL;
	thread->stopped = true;
	thread->signal = *ret == STOP_SIGNAL ? signal : 0;
	return event && signal != SIGTRAP ? tracer_error_create(-EBUSY, "it is stopped") : NULL;
}

/* The kernel aborts a restartable sequence only if it finds the thread inside it. */
static bool sequence_abort(struct inject *inject, struct held_thread *thread)
{
	struct __ptrace_rseq_configuration area;
	struct rseq_cs section;
	uint64_t address;
	if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, (pid_t)thread->tid, sizeof(area), &area) < 0 ||
	    !area.rseq_abi_pointer ||
	    pread(inject->memory, &address, sizeof(address),
		  (off_t)(area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs))) <= 0 ||
	    !address || pread(inject->memory, &section, sizeof(section), (off_t)address) <= 0 ||
	    tracee_ip(&thread->own) - section.start_ip >= section.post_commit_offset)
		return false;
	tracee_ip(&thread->own) = section.abort_ip;
	return true;
}

/*
 * A wait with a timeout goes on after a stop by restart_syscall(2). No program makes that call by
 * itself, so a seccomp filter that lists the program's calls may lack it.
 */
static bool restart_is_forbidden(const struct inject *inject, struct held_thread *thread)
{
	tracee_registers *own = &thread->own;
	if (!inject->is_confined || (long)tracee_syscall(own) < 0 ||
	    (long)tracee_result(own) != -RESTART_BLOCK)
		return false;
	struct seccomp_data call = { SYS_restart_syscall, BORROW_AUDIT_ARCH, tracee_ip(own) };
	for (size_t i = 0; i < ARRAY_SIZE(call.args); i++)
		call.args[i] = tracee_argument(own, i);
	scoped(seccomp_release) seccomp_programs filters = { 0 };
	struct tracer_error *err = seccomp_read(thread->tid, &filters);
	bool is_forbidden = err || !seccomp_allows(&filters, &call);
	tracer_error_destroy(err);
	return is_forbidden;
}

struct tracer_error *thread_settle(struct inject *inject, struct held_thread *thread)
{
	tracee_registers *own = &thread->own;
	if (ptrace(PTRACE_GETREGS, (pid_t)thread->tid, NULL, own) < 0)
		return tracer_error_create(errno, "read the registers of thread %u", thread->tid);
	if (!tracee_is_64bit(own))
		return tracer_error_create(-ENOTSUP, "it is 32-bit");
	/* The kernel makes EINTR of this again if a handler runs, as it would have without us. */
	bool repeats =
		(long)tracee_result(own) == -EINTR && syscall_can_repeat((long)tracee_syscall(own));
	repeats |= restart_is_forbidden(inject, thread);
	if (repeats)
		tracee_result(own) = (uint64_t)-RESTART_NO_HANDLER;
	if ((repeats || sequence_abort(inject, thread)) &&
	    ptrace(PTRACE_SETREGS, (pid_t)thread->tid, NULL, own) < 0)
		return tracer_error_create(errno, "set the registers of thread %u", thread->tid);
	return NULL;
}

tracee_registers thread_onward(const struct held_thread *thread)
{
	tracee_registers regs = thread->own;
	long result = -(long)tracee_result(&regs);
	if ((long)tracee_syscall(&regs) >= 0 &&
	    ((result >= RESTART_SYS && result <= RESTART_NO_HANDLER) || result == RESTART_BLOCK)) {
		tracee_result(&regs) =
			result == RESTART_BLOCK ? SYS_restart_syscall : tracee_syscall(&regs);
		tracee_ip(&regs) -= SYSCALL_INSTRUCTION_SIZE;
	}
	return regs;
}
