#include "inject/command.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "inject/state.h"

/* A loader makes a few for each library. */
#define STOP_LIMIT 100000

struct tracer_error *command_seize(uint32_t pid)
{
	enum stop_kind kind;
	if (ptrace(PTRACE_SEIZE, (pid_t)pid, NULL, PTRACE_O_TRACESYSGOOD) < 0 ||
	    ptrace(PTRACE_INTERRUPT, (pid_t)pid, NULL, NULL) < 0)
		return tracer_error_create(errno, "trace it");
	return thread_await(&(struct inject){ 0 }, &(struct held_thread){ pid }, &kind);
}

static int pending_signal(uint32_t pid)
{
	siginfo_t info;
	/* The stops of ptrace itself have the signal in their code. */
	if (ptrace(PTRACE_GETSIGINFO, (pid_t)pid, NULL, &info) < 0 ||
	    (info.si_code > 0 && (info.si_code & 0x7f) == info.si_signo && info.si_code >= 0x80))
		return 0;
	return info.si_signo;
}

struct tracer_error *command_run_past(uint32_t pid, long syscall)
{
	bool is_inside = false;
	for (int stops = 0; stops < STOP_LIMIT; stops++) {
		struct __ptrace_syscall_info call = { 0 };
		enum stop_kind kind;
		if (ptrace(PTRACE_SYSCALL, (pid_t)pid, NULL, (long)pending_signal(pid)) < 0)
			return tracer_error_create(errno, "resume it");
		TRY(thread_await(&(struct inject){ 0 }, &(struct held_thread){ pid }, &kind));
		if (kind != STOP_SYSCALL)
			continue;
		ptrace(PTRACE_GET_SYSCALL_INFO, (pid_t)pid, sizeof(call), &call);
		if (call.op == PTRACE_SYSCALL_INFO_ENTRY)
			is_inside = (long)call.entry.nr == syscall;
		else if (is_inside)
			return call.exit.is_error ? tracer_error_create(ESRCH, "start it") : NULL;
	}
	return tracer_error_create(-ETIMEDOUT, "it does not get going");
}

struct tracer_error *command_open(uint32_t pid, struct inject **ret)
{
	TRY(inject_open(pid, ret));
	(*ret)->is_held = true;
	return NULL;
}

void command_release(uint32_t pid)
{
	ptrace(PTRACE_DETACH, (pid_t)pid, NULL, (long)pending_signal(pid));
}
