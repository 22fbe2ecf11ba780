/* Has a stopped thread make a system call. */
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "inject/state.h"

#define CODE_ROOM 32
#define SIGNAL_LIMIT 1000
#define ERRNO_LIMIT 4095

/* The code goes into the padding after the vDSO, which every process has, and stays there. */
static struct tracer_error *code_install(struct inject *inject)
{
	const struct inject_mapping *vdso = inject_maps_find(inject, "[vdso]");
	if (!vdso)
		return tracer_error_create(-ENOTSUP, "it has no vDSO");
	static const char code[CODE_ROOM] = BORROW_CODE, zeros[CODE_ROOM];
	char present[CODE_ROOM];
	uint64_t place = vdso->end - CODE_ROOM;
	TRY(inject_read(inject, place, present, CODE_ROOM));
	if (!memcmp(present, zeros, CODE_ROOM))
		TRY(inject_write(inject, place, code, CODE_ROOM));
	/* Through the thread, which may have exec'd since the process was opened. */
	uint32_t tid = inject->threads.items[0].tid;
	long seen = ptrace(PTRACE_PEEKTEXT, (pid_t)tid, place, NULL);
	if (memcmp(&seen, code, sizeof(seen)) != 0)
		return tracer_error_create(-ENOTSUP, "its vDSO has no room, or has moved");
	seccomp_release(&inject->filters);
	TRY(seccomp_read(tid, &inject->filters));
	inject->code = place;
	return NULL;
}

static struct tracer_error *thread_borrow(struct inject *inject, struct held_thread *thread,
					  uint64_t entry, const struct seccomp_data *call)
{
	tracee_registers regs = thread_onward(thread);
	struct borrow_frame frame = borrow_frame_of(&regs);
	tracee_sp(&regs) -= BORROW_RED_ZONE + sizeof(frame);
	TRY(inject_write(inject, tracee_sp(&regs), &frame, sizeof(frame)));
	tracee_ip(&regs) = inject->code + entry;
	tracee_syscall(&regs) = UINT64_MAX;
	tracee_result(&regs) = (uint64_t)call->nr;
	for (size_t i = 0; i < ARRAY_SIZE(call->args); i++)
		tracee_argument(&regs, i) = call->args[i];
	if (ptrace(PTRACE_SETREGS, (pid_t)thread->tid, NULL, &regs) < 0)
		return tracer_error_create(errno, "set the registers of thread %u", thread->tid);
	thread->borrowed = true;
	return NULL;
}

/* The thread takes its signal with its own registers, and stops again, usually in its handler. */
static struct tracer_error *signal_deliver(struct inject *inject, struct held_thread *thread)
{
	pid_t tid = (pid_t)thread->tid;
	if ((thread->borrowed && ptrace(PTRACE_SETREGS, tid, NULL, &thread->own) < 0) ||
	    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) < 0 ||
	    ptrace(PTRACE_CONT, tid, NULL, (long)thread->signal) < 0)
		return tracer_error_create(errno, "pass a signal on to thread %d", tid);
	thread->borrowed = false;
	enum stop_kind kind;
	TRY(thread_await(inject, thread, &kind));
	return thread_settle(inject, thread);
}

/* Stops early, with thread->signal set, if a signal comes before the call has begun. */
static struct tracer_error *call_run(struct inject *inject, struct held_thread *thread)
{
	for (int stops = 0; stops < 2 && !thread->signal;) {
		enum stop_kind kind;
		if (ptrace(PTRACE_SYSCALL, (pid_t)thread->tid, NULL, NULL) < 0)
			return tracer_error_create(errno, "resume thread %u", thread->tid);
		TRY(thread_await(inject, thread, &kind));
		stops += kind == STOP_SYSCALL;
	}
	return NULL;
}

static struct tracer_error *call_make(struct inject *inject, uint64_t entry, long number,
				      const uint64_t *args, uint64_t *ret)
{
	struct held_thread *thread = &inject->threads.items[0];
	if (!inject->code)
		TRY(code_install(inject));
	struct seccomp_data call = { (int)number, BORROW_AUDIT_ARCH,
				     inject->code + BORROW_SYSCALL_ENTRY +
					     SYSCALL_INSTRUCTION_SIZE };
	memcpy(call.args, args, sizeof(call.args));
	if (!seccomp_tolerates(&inject->filters, &call))
		return tracer_error_create(-EPERM, "its seccomp filter forbids system call %ld",
					   number);
	for (int signals = 0; signals < SIGNAL_LIMIT; signals++) {
		if (thread->signal) {
			TRY(signal_deliver(inject, thread));
			continue;
		}
		TRY(thread_borrow(inject, thread, entry, &call));
		TRY(call_run(inject, thread));
		if (thread->signal)
			continue;
		tracee_registers regs;
		if (ptrace(PTRACE_GETREGS, (pid_t)thread->tid, NULL, &regs) < 0)
			return tracer_error_create(errno, "read a system call's result");
		if (-tracee_result(&regs) - 1 < ERRNO_LIMIT)
			return tracer_error_create((int)-tracee_result(&regs),
						   "its system call %ld", number);
		if (ret)
			*ret = tracee_result(&regs);
		return NULL;
	}
	return tracer_error_create(-EAGAIN, "it gets signals without a break");
}

struct tracer_error *inject_syscall(struct inject *inject, long number, const uint64_t args[6],
				    uint64_t *ret)
{
	return call_make(inject, BORROW_SYSCALL_ENTRY, number, args, ret);
}

/* The call that follows the store does nothing, but gives a stop. */
struct tracer_error *inject_store(struct inject *inject, uint64_t address, uint64_t value)
{
	return call_make(inject, BORROW_STORE_ENTRY, SYS_getpid,
			 (const uint64_t[6]){ address, value }, NULL);
}
