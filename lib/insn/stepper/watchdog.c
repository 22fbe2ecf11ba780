/*
 * The kernel leaves a dead tracer's trap flags and breakpoints on, and the first trap then kills
 * the process. So the stepper's parent traces it: a dying task stops for its tracer before it lets
 * go of its own tracees, which is the time to make sure that they will not run.
 *
 * One case is beyond help. A trap that the stepper has not yet collected is delivered when it dies,
 * and no other process can collect it.
 */
#include <sys/wait.h>

#include "insn/stepper/state.h"

static bool thread_would_trap(const struct thread *thread)
{
	return thread->tid && !thread->listening &&
	       (thread->borrowed || thread->armed || thread->state == THREAD_STEPPING);
}

/* A signal of a thread's own is the first thing that it meets. stepper_clean_up() undoes it. */
static void threads_hold(struct stepper_ledger *ledger)
{
	for (struct thread *thread = ledger->threads; thread < ledger->threads + ledger->count;
	     thread++)
		thread->held = thread_would_trap(thread) &&
			       !tgkill((pid_t)thread->pid, (pid_t)thread->tid, SIGSTOP);
}

static void stepper_resume(const struct stepper_options *options, pid_t stepper, int status)
{
	int event = status >> 16, signal = WSTOPSIG(status);
	if (event == PTRACE_EVENT_EXIT)
		threads_hold(options->ledger);
	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		ptrace(PTRACE_LISTEN, stepper, 0, 0);
	else
		ptrace(PTRACE_CONT, stepper, 0, (long)(event ? 0 : signal));
}

void stepper_keep(const struct stepper_options *options, pid_t stepper)
{
	/* If a debugger has it already, the clean-up races the next trap. */
	ptrace(PTRACE_SEIZE, stepper, 0, (long)PTRACE_O_TRACEEXIT);
	int status = 0;
	for (bool told = false;;) {
		if (*options->stop && !told)
			told = !kill(stepper, SIGTERM) && !kill(stepper, SIGCONT);
		pid_t changed = waitpid(stepper, &status, 0);
		if (changed < 0 && errno == EINTR)
			continue;
		if (changed < 0 || !WIFSTOPPED(status))
			break;
		stepper_resume(options, stepper, status);
	}
	if (status)
		stepper_clean_up(options);
}
