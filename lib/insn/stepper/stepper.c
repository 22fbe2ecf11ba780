/*
 * Threads take turns, so that the values read around a step are the ones that it saw. A system call
 * is run with PTRACE_SYSCALL instead of a step, and the other threads go on while it blocks.
 */
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/util.h"
#include "insn/stepper/state.h"
#include "sys/procfs.h"
#include "wire/control_call.h"

#define TURN_STEPS 500
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define HANDLER_STACK_GUESS (64 * KIB)

void stepper_leave(struct stepper *stepper, const char *notice)
{
	if (stepper->leaving)
		return;
	stepper->leaving = true;
	stepper->notice = notice ?: stepper->notice;
	map_for_each(&stepper->threads, entry) {
		struct thread *thread = entry->pointer;
		if (thread->state == THREAD_FREE || thread->state == THREAD_IN_SYSCALL)
			thread_request(thread, PTRACE_INTERRUPT, 0, 0);
	}
}

static void turn_end(struct stepper *stepper, const struct thread *thread)
{
	if (stepper->current == thread)
		stepper->current = NULL;
}

static void thread_detach(struct stepper *stepper, struct thread *thread)
{
	packer_flush(&stepper->packer);
	thread_give_back(thread);
	thread_arm(thread, NULL);
	thread_resume(thread, PTRACE_DETACH, THREAD_FREE);
	thread_remove(stepper, thread);
}

/* The other threads go on being stepped. */
static void thread_abandon(struct stepper *stepper, struct thread *thread, const char *notice)
{
	stepper->notice = notice;
	thread_detach(stepper, thread);
}

static void thread_queue(struct stepper *stepper, struct thread *thread)
{
	turn_end(stepper, thread);
	thread->state = THREAD_READY;
	if (!vec_push(&stepper->waiting, thread->tid)) {
		stepper_leave(stepper, "memory ran out");
		thread_detach(stepper, thread);
	}
}

/* Decides what a stopped thread does next. */
static void thread_dispatch(struct stepper *stepper, struct thread *thread)
{
	const struct stepper_entries *entries = &stepper->options.entries;
	if (!tracee_is_64bit(&thread->regs))
		return thread_abandon(stepper, thread, "32-bit code was not stepped");
	if (stepper->leaving)
		return thread_detach(stepper, thread);
	if (thread->group_stop_due) {
		thread->group_stop_due = false;
		thread_request(thread, PTRACE_INTERRUPT, 0, 0);
	}
	if (entries->count && !thread->entry_sp) {
		/* A run has the time of its flush, which must precede the thread's exec or exit. */
		packer_flush(&stepper->packer);
		turn_end(stepper, thread);
		thread_give_back(thread);
		if (thread_arm(thread, entries))
			return thread_resume(thread, PTRACE_CONT, THREAD_FREE);
		stepper_leave(stepper,
			      "no hardware breakpoint is free for --within; leave out --watch");
		return thread_detach(stepper, thread);
	}
	if (stepper->current == thread && --stepper->turn_left)
		thread->state = THREAD_READY;
	else
		thread_queue(stepper, thread);
}

static void commit(struct stepper *stepper, struct thread *thread)
{
	if (stepper->current == thread && !step_commit(&stepper->step, thread))
		stepper_leave(stepper, "memory ran out");
	if (packer_finished(&stepper->packer))
		stepper_leave(stepper, NULL);
}

static void thread_step(struct stepper *stepper, struct thread *thread)
{
	struct step *step = &stepper->step;
	if (!step_select_process(step, thread))
		return thread_abandon(stepper, thread,
				      "a process whose memory cannot be read was not stepped");
	if (thread->signal && thread_handles_signal(thread, thread->signal)) {
		/* This step only enters the handler. */
		step->pending = false;
		thread->start = thread->start ?: RUN_AFTER_SIGNAL;
		thread_give_back(thread);
		return thread_resume(thread, PTRACE_SINGLESTEP, THREAD_STEPPING);
	}
	step_begin(step, thread);
	if (step_jump(step, thread))
		return commit(stepper, thread);
	if (step->pending && step->insn.class == X86_SYSCALL) {
		thread_give_back(thread);
		return thread_resume(thread, PTRACE_SYSCALL, THREAD_STEPPING);
	}
	thread_borrow(thread, stepper->cpu);
	thread_resume(thread, PTRACE_SINGLESTEP, THREAD_STEPPING);
}

/* The next of the threads that wait, or NULL. */
static struct thread *turn_begin(struct stepper *stepper)
{
	while (stepper->waiting.count) {
		uint32_t *tids = stepper->waiting.items;
		struct thread *thread = map_get(&stepper->threads, *tids);
		memmove(tids, tids + 1, --stepper->waiting.count * sizeof(*tids));
		if (thread && thread->state == THREAD_READY) {
			stepper->turn_left = TURN_STEPS;
			return thread;
		}
	}
	return NULL;
}

/* Sets one ready thread going, unless one is in mid-step; or lets all the ready ones go. */
static void turn_advance(struct stepper *stepper)
{
	for (struct thread *thread; stepper->leaving && (thread = turn_begin(stepper));)
		thread_detach(stepper, thread);
	while ((stepper->current = stepper->current ?: turn_begin(stepper)) &&
	       stepper->current->state == THREAD_READY) {
		if (stepper->leaving)
			thread_detach(stepper, stepper->current);
		else
			thread_step(stepper, stepper->current);
	}
}

static void regions_follow(struct thread *thread)
{
	if (tracee_argument(&thread->regs, 2) == (CONTROL_MAGIC | CONTROL_START))
		thread->starts++;
	else if (tracee_argument(&thread->regs, 2) == (CONTROL_MAGIC | CONTROL_STOP) &&
		 --thread->starts <= 0)
		thread->entry_sp = 0;
}

static void on_syscall(struct stepper *stepper, struct thread *thread)
{
	if (thread->state == THREAD_IN_SYSCALL) {
		packer_forget_frames(&stepper->packer);
		if (stepper->options.regions && tracee_syscall(&thread->regs) == SYS_prctl)
			regions_follow(thread);
		thread_hide_interruption(thread);
		return thread_dispatch(stepper, thread);
	}
	commit(stepper, thread);
	packer_flush(&stepper->packer);
	if (tracee_syscall(&thread->regs) == SYS_rt_sigreturn) {
		thread->start = RUN_AFTER_SIGNAL;
		thread->handler_depth -= thread->handler_depth > 0;
	}
	if (stepper->leaving)
		return thread_detach(stepper, thread);
	/* The kernel withholds a program's privileges if its tracer has none. */
	if (geteuid() && thread_execs_privileged(thread, stepper->step.memory_fd))
		return thread_abandon(stepper, thread, "a privileged program was not stepped");
	turn_end(stepper, thread);
	thread_resume(thread, PTRACE_SYSCALL, THREAD_IN_SYSCALL);
}

/* By a return, a longjmp or an exception. A handler's own stack may lie above, though. */
static bool left_function(const struct stepper *stepper, const struct thread *thread)
{
	const struct x86_insn *insn = &stepper->step.insn;
	bool far = insn->class == X86_RETURN || (insn->class == X86_JUMP && !insn->direct);
	bool on_handler_stack =
		thread->handler_depth && thread->handler_sp > thread->entry_sp &&
		thread->handler_sp + 8 - tracee_sp(&thread->regs) < HANDLER_STACK_GUESS;
	return thread->entry_sp && far && tracee_sp(&thread->regs) > thread->entry_sp &&
	       !on_handler_stack;
}

static void on_signal(struct stepper *stepper, struct thread *thread, int signal)
{
	siginfo_t info = { 0 };
	if (signal == SIGTRAP)
		thread_request(thread, PTRACE_GETSIGINFO, 0, (uintptr_t)&info);
	if (info.si_code == TRAP_TRACE && (thread->borrowed || thread->state == THREAD_STEPPING)) {
		if (stepper->current == thread && stepper->step.pending)
			thread->stepped_page = stepper->step.shape.insns[0].ip >> RUN_PAGE_SHIFT;
		commit(stepper, thread);
		if (left_function(stepper, thread))
			thread->entry_sp = 0;
	} else if (info.si_code == TRAP_HWBKPT && thread->armed) {
		thread->entry_sp = stepper->options.regions ? UINT64_MAX : tracee_sp(&thread->regs);
		thread->handler_depth = 0;
		thread->start = RUN_AFTER_GAP;
		thread_arm(thread, NULL);
	} else if (info.si_code == SIGTRAP && thread->state == THREAD_STEPPING) {
		/* ptrace's own notice that a handler was entered. */
		if (!thread->handler_depth++)
			thread->handler_sp = tracee_sp(&thread->regs);
	} else {
		/* The program's int3 has run. Any other signal came before the instruction. */
		if (info.si_code == SI_KERNEL)
			commit(stepper, thread);
		thread_hide_interruption(thread);
		thread->signal = signal;
	}
	thread_dispatch(stepper, thread);
}

/* After PTRACE_INTERRUPT, at a thread's birth, and at both ends of a group stop. */
static void on_stop(struct stepper *stepper, struct thread *thread, int signal)
{
	bool group_stop = signal != SIGTRAP;
	/* Such stops overtake signals. Left pending, a trap of ours would kill the process. */
	if (thread_has_trap_pending(thread)) {
		thread->group_stop_due = group_stop;
		return thread_resume(thread, PTRACE_CONT, thread->state);
	}
	thread_hide_interruption(thread);
	if (!group_stop || stepper->leaving)
		return thread_dispatch(stepper, thread);
	turn_end(stepper, thread);
	thread_give_back(thread);
	thread_resume(thread, PTRACE_LISTEN, THREAD_FREE);
}

/* A thread's first stop may come before its parent's notice. A clone can also be a process. */
static struct thread *thread_adopt(struct stepper *stepper, uint32_t tid)
{
	uint32_t pid = procfs_status_id(tid, "Tgid", 0);
	bool ours = pid == stepper->options.pid || (pid && stepper->options.children);
	struct thread *thread = ours ? thread_add(stepper, pid, tid) : NULL;
	if (ours && !thread)
		stepper->notice = "there were too many threads to step them all";
	if (!thread)
		ptrace(PTRACE_DETACH, (pid_t)tid, 0, 0);
	/* Its id may have been another's. */
	step_forget_process(&stepper->step, tid);
	return thread;
}

/* The thread has taken over the main thread's id, and the kernel has dropped its breakpoints. */
static void on_exec(struct stepper *stepper, struct thread *thread)
{
	unsigned long old_tid = 0;
	thread_request(thread, PTRACE_GETEVENTMSG, 0, (uintptr_t)&old_tid);
	struct thread *old = map_get(&stepper->threads, old_tid);
	if (old && old != thread)
		thread_remove(stepper, old);
	turn_end(stepper, thread);
	*thread = (struct thread){ .pid = thread->pid, .tid = thread->tid, .start = RUN_AFTER_GAP };
	step_forget_process(&stepper->step, thread->pid);
	if (stepper->leaving)
		return thread_detach(stepper, thread);
	if (stepper->options.entries.count)
		return thread_abandon(stepper, thread,
				      "--within and --paused do not follow a process past an exec");
	thread_resume(thread, PTRACE_SYSCALL, THREAD_IN_SYSCALL);
}

static void on_status(struct stepper *stepper, uint32_t tid, int status)
{
	struct thread *thread = map_get(&stepper->threads, tid);
	if (!WIFSTOPPED(status))
		return thread ? thread_remove(stepper, thread) : (void)0;
	if (!thread && !(thread = thread_adopt(stepper, tid)))
		return;
	thread->stepped_page = 0;
	thread_request(thread, PTRACE_GETREGS, 0, (uintptr_t)&thread->regs);
	switch (status >> 16) {
	case 0:
		if (WSTOPSIG(status) == SYSCALL_STOP)
			return on_syscall(stepper, thread);
		return on_signal(stepper, thread, WSTOPSIG(status));
	case PTRACE_EVENT_STOP:
		return on_stop(stepper, thread, WSTOPSIG(status));
	case PTRACE_EVENT_CLONE:
	case PTRACE_EVENT_FORK:
	case PTRACE_EVENT_VFORK:
		if (stepper->leaving)
			return thread_detach(stepper, thread);
		return thread_resume(thread,
				     thread->state == THREAD_FREE ? PTRACE_CONT : PTRACE_SYSCALL,
				     thread->state);
	case PTRACE_EVENT_EXEC:
		return on_exec(stepper, thread);
	default:
		/* Its exit. A main thread that ends first would be reported only after the rest. */
		return thread_detach(stepper, thread);
	}
}

void stepper_run(struct stepper *stepper)
{
	struct packer *packer = &stepper->packer;
	for (;;) {
		if (*stepper->options.stop || packer_finished(packer))
			stepper_leave(stepper, NULL);
		turn_advance(stepper);
		int status;
		pid_t tid = waitpid(-1, &status, __WALL);
		if (tid > 0)
			on_status(stepper, (uint32_t)tid, status);
		else if (errno != EINTR)
			break;
		if (tid < 0 || stepper->turn_left == TURN_STEPS - 1)
			packer_tick(packer);
	}
	packer_flush(packer);
	packer_restart(packer, stepper->options.pid);
	struct bytes notice = bytes_of_string(stepper->notice);
	packer_send(packer, RAW_INSN_DONE, &notice, 1);

	step_deinit(&stepper->step);
	map_deinit(&stepper->threads);
	vec_deinit(&stepper->waiting);
	free(stepper);
}
