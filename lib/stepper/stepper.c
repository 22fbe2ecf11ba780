/*
 * Threads take turns, so that the values read around a step are the ones that it saw. A system call
 * is run with PTRACE_SYSCALL instead of a step, and the other threads go on while it blocks.
 */
#include "stepper/stepper.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/map.h"
#include "base/util.h"
#include "client/procfs.h"
#include "ring/control_call.h"
#include "stepper/step.h"

#define TURN_STEPS 500
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define HANDLER_STACK_GUESS (64 * KIB)
#define CODE_SEGMENT_64 0x33

struct stepper {
	struct stepper_options options;
	struct map threads;	/* By tid. */
	VEC(uint32_t) waiting;	/* Threads that became ready, oldest first. */
	struct thread *current; /* Whose turn it is, or NULL. */
	unsigned turn_left;
	int cpu;
	bool leaving;
	const char *reason; /* For the user, if the end was not asked for. */
	struct step step;
	struct packer packer;
};

static void leave(struct stepper *stepper, const char *reason)
{
	if (stepper->leaving)
		return;
	stepper->leaving = true;
	stepper->reason = reason;
	map_for_each(&stepper->threads, entry) {
		struct thread *thread = entry->pointer;
		if (thread->state == THREAD_FREE || thread->state == THREAD_IN_SYSCALL)
			thread_request(thread, PTRACE_INTERRUPT, 0, 0);
	}
}

static struct thread *thread_add(struct stepper *stepper, uint32_t tid)
{
	scoped_free struct thread *thread = calloc(1, sizeof(*thread));
	struct map_entry *entry = thread ? map_insert(&stepper->threads, tid) : NULL;
	if (!entry)
		return NULL;
	thread->tid = tid;
	thread->start = RUN_AFTER_GAP;
	return entry->pointer = take_ptr(thread);
}

static void turn_end(struct stepper *stepper, const struct thread *thread)
{
	if (stepper->current == thread)
		stepper->current = NULL;
}

static void thread_remove(struct stepper *stepper, struct thread *thread)
{
	turn_end(stepper, thread);
	map_remove(&stepper->threads, thread->tid);
	free(thread);
}

static void thread_detach(struct stepper *stepper, struct thread *thread)
{
	thread_give_back(thread);
	thread_arm(thread, NULL);
	thread_resume(thread, PTRACE_DETACH, THREAD_FREE);
	thread_remove(stepper, thread);
}

static void thread_queue(struct stepper *stepper, struct thread *thread)
{
	turn_end(stepper, thread);
	thread->state = THREAD_READY;
	if (!vec_push(&stepper->waiting, thread->tid)) {
		leave(stepper, "memory ran out");
		thread_detach(stepper, thread);
	}
}

/* Decides what a stopped thread does next. */
static void thread_dispatch(struct stepper *stepper, struct thread *thread)
{
	const struct stepper_entries *entries = &stepper->options.entries;
	if (thread->regs.cs != CODE_SEGMENT_64)
		leave(stepper, "the process runs 32-bit code, which cannot be traced");
	if (stepper->leaving)
		return thread_detach(stepper, thread);
	if (thread->group_stop_due) {
		thread->group_stop_due = false;
		thread_request(thread, PTRACE_INTERRUPT, 0, 0);
	}
	if (entries->count && !thread->entry_sp) {
		turn_end(stepper, thread);
		thread_give_back(thread);
		if (thread_arm(thread, entries))
			return thread_resume(thread, PTRACE_CONT, THREAD_FREE);
		leave(stepper, "no hardware breakpoint is free for --within; leave out --watch");
		return thread_detach(stepper, thread);
	}
	if (stepper->current == thread && --stepper->turn_left)
		thread->state = THREAD_READY;
	else
		thread_queue(stepper, thread);
}

static void thread_step(struct stepper *stepper, struct thread *thread)
{
	struct step *step = &stepper->step;
	if (thread->signal && thread_handles_signal(thread, thread->signal)) {
		/* This step only enters the handler. */
		step->pending = false;
		thread->start = thread->start ?: RUN_AFTER_SIGNAL;
		thread_give_back(thread);
		return thread_resume(thread, PTRACE_SINGLESTEP, THREAD_STEPPING);
	}
	step_begin(step, thread);
	if (step->pending && step->insn.class == X86_SYSCALL) {
		thread_give_back(thread);
		return thread_resume(thread, PTRACE_SYSCALL, THREAD_STEPPING);
	}
	thread_borrow(thread, stepper->cpu);
	thread_resume(thread, PTRACE_SINGLESTEP, THREAD_STEPPING);
}

/* Sets one ready thread going, unless one is in mid-step; or lets all the ready ones go. */
static void turn_advance(struct stepper *stepper)
{
	if (stepper->leaving && stepper->current && stepper->current->state == THREAD_READY)
		thread_detach(stepper, stepper->current);
	while ((!stepper->current || stepper->leaving) && stepper->waiting.count) {
		uint32_t *tids = stepper->waiting.items;
		struct thread *thread = map_get(&stepper->threads, *tids);
		memmove(tids, tids + 1, --stepper->waiting.count * sizeof(*tids));
		if (!thread || thread->state != THREAD_READY)
			continue;
		if (stepper->leaving) {
			thread_detach(stepper, thread);
		} else {
			stepper->current = thread;
			stepper->turn_left = TURN_STEPS;
		}
	}
	if (stepper->current && stepper->current->state == THREAD_READY)
		thread_step(stepper, stepper->current);
}

static void commit(struct stepper *stepper, struct thread *thread)
{
	if (stepper->current == thread && !step_commit(&stepper->step, thread))
		leave(stepper, "memory ran out");
	if (packer_finished(&stepper->packer))
		leave(stepper, NULL);
}

static void regions_follow(struct thread *thread)
{
	if (thread->regs.rdx == (CONTROL_MAGIC | CONTROL_START))
		thread->starts++;
	else if (thread->regs.rdx == (CONTROL_MAGIC | CONTROL_STOP) && --thread->starts <= 0)
		thread->entry_sp = 0;
}

static void on_syscall(struct stepper *stepper, struct thread *thread)
{
	if (thread->state == THREAD_IN_SYSCALL) {
		packer_forget_frames(&stepper->packer);
		if (stepper->options.regions && thread->regs.orig_rax == SYS_prctl)
			regions_follow(thread);
		thread_hide_interruption(thread);
		return thread_dispatch(stepper, thread);
	}
	commit(stepper, thread);
	packer_flush(&stepper->packer);
	if (thread->regs.orig_rax == SYS_rt_sigreturn) {
		thread->start = RUN_AFTER_SIGNAL;
		thread->handler_depth -= thread->handler_depth > 0;
	}
	if (stepper->leaving)
		return thread_detach(stepper, thread);
	turn_end(stepper, thread);
	thread_resume(thread, PTRACE_SYSCALL, THREAD_IN_SYSCALL);
}

/* By a return, a longjmp or an exception. A handler's own stack may lie above, though. */
static bool left_function(const struct stepper *stepper, const struct thread *thread)
{
	const struct x86_insn *insn = &stepper->step.insn;
	bool far = insn->class == X86_RETURN || (insn->class == X86_JUMP && !insn->direct);
	bool on_handler_stack = thread->handler_depth && thread->handler_sp > thread->entry_sp &&
				thread->handler_sp + 8 - thread->regs.rsp < HANDLER_STACK_GUESS;
	return thread->entry_sp && far && thread->regs.rsp > thread->entry_sp && !on_handler_stack;
}

static void on_signal(struct stepper *stepper, struct thread *thread, int signal)
{
	siginfo_t info = { 0 };
	if (signal == SIGTRAP)
		thread_request(thread, PTRACE_GETSIGINFO, 0, (uintptr_t)&info);
	if (info.si_code == TRAP_TRACE && (thread->borrowed || thread->state == THREAD_STEPPING)) {
		commit(stepper, thread);
		if (left_function(stepper, thread))
			thread->entry_sp = 0;
	} else if (info.si_code == TRAP_HWBKPT && thread->armed) {
		thread->entry_sp = stepper->options.regions ? UINT64_MAX : thread->regs.rsp;
		thread->handler_depth = 0;
		thread->start = RUN_AFTER_GAP;
		thread_arm(thread, NULL);
	} else if (info.si_code == SIGTRAP && thread->state == THREAD_STEPPING) {
		/* ptrace's own notice that a handler was entered. */
		if (!thread->handler_depth++)
			thread->handler_sp = thread->regs.rsp;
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
	bool ours = procfs_status_id(tid, "Tgid", 0) == stepper->options.pid;
	struct thread *thread = ours ? thread_add(stepper, tid) : NULL;
	if (!thread)
		ptrace(PTRACE_DETACH, (pid_t)tid, 0, 0);
	return thread;
}

static void on_status(struct stepper *stepper, uint32_t tid, int status)
{
	struct thread *thread = map_get(&stepper->threads, tid);
	if (!WIFSTOPPED(status))
		return thread ? thread_remove(stepper, thread) : (void)0;
	if (!thread && !(thread = thread_adopt(stepper, tid)))
		return;
	thread_request(thread, PTRACE_GETREGS, 0, (uintptr_t)&thread->regs);
	switch (status >> 16) {
	case 0:
		if (WSTOPSIG(status) == SYSCALL_STOP)
			return on_syscall(stepper, thread);
		return on_signal(stepper, thread, WSTOPSIG(status));
	case PTRACE_EVENT_STOP:
		return on_stop(stepper, thread, WSTOPSIG(status));
	case PTRACE_EVENT_CLONE:
		if (stepper->leaving)
			return thread_detach(stepper, thread);
		return thread_resume(thread,
				     thread->state == THREAD_FREE ? PTRACE_CONT : PTRACE_SYSCALL,
				     thread->state);
	case PTRACE_EVENT_EXEC:
		leave(stepper, "the process ran another program, which ends the window");
		return thread_detach(stepper, thread);
	default:
		/* Its exit. A main thread that ends first would be reported only after the rest. */
		return thread_detach(stepper, thread);
	}
}

/* Gives 0 or an errno. */
static int thread_seize(struct stepper *stepper, uint32_t tid)
{
	long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT |
		       (stepper->options.only_tid ? 0 : PTRACE_O_TRACECLONE);
	struct thread *thread = thread_add(stepper, tid);
	if (!thread)
		return ENOMEM;
	if (!thread_request(thread, PTRACE_SEIZE, 0, (uintptr_t)options)) {
		thread_request(thread, PTRACE_INTERRUPT, 0, 0);
		return 0;
	}
	int failure = errno;
	thread_remove(stepper, thread);
	return failure;
}

/* A thread that refuses is ending, or is ours already by its birth. */
static struct tracer_error *threads_seize(struct stepper *stepper)
{
	uint32_t only = stepper->options.only_tid;
	int failure = only ? thread_seize(stepper, only) : ESRCH;
	for (size_t known = SIZE_MAX; !only && known != stepper->threads.count;) {
		known = stepper->threads.count;
		scoped_vec struct id_list list = { 0 };
		TRY(procfs_threads(stepper->options.pid, &list));
		vec_for_each(&list.ids, tid)
			if (!map_get(&stepper->threads, *tid))
				failure = thread_seize(stepper, *tid);
	}
	return stepper->threads.count
		       ? NULL
		       : tracer_error_create(failure, "attach to process %u", stepper->options.pid);
}

static int proc_open(uint32_t tid, const char *name, int flags)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
	return open(path, flags | O_CLOEXEC);
}

struct tracer_error *stepper_check(uint32_t pid)
{
	uint32_t tracer = procfs_status_id(pid, "TracerPid", 0);
	if (tracer)
		return tracer_error_create(-EBUSY,
					   "process %u is already traced by process %u; end that "
					   "debugger or tracer first",
					   pid, tracer);
	scoped_fd fd = proc_open(pid, "mem", O_RDWR);
	if (fd < 0 && (errno == EACCES || errno == EPERM))
		return tracer_error_create(-EPERM,
					   "no permission to single-step process %u; use sudo, or "
					   "see the sysctl kernel.yama.ptrace_scope",
					   pid);
	return NULL;
}

/* The packer cannot fail, and to die in mid-step would kill the process too: so wait for memory. */
static void *allocate(size_t size)
{
	void *memory;
	while (!(memory = calloc(1, size ?: 1)))
		sleep(1);
	return memory;
}

static void packer_set_up(struct stepper *stepper, uint32_t live_tid)
{
	const struct stepper_options *options = &stepper->options;
	struct packer *packer = &stepper->packer;
	packer->producer = (struct user_ring_producer){
		.ring = options->ring,
		.tid = (uint32_t)getpid(),
		.patience_ns = UINT64_MAX,
	};
	packer->allocate = allocate;
	packer->every = options->every;
	packer->insns_left = options->max_insns;
	packer->next_id = options->first_block_id;
	packer->pagemap_fd = geteuid() || !live_tid ? -1 : proc_open(live_tid, "pagemap", O_RDONLY);
	packer_restart(packer, options->pid);
	stepper->step.packer = packer;
}

struct tracer_error *stepper_attach(const struct stepper_options *options, struct stepper **ret)
{
	struct stepper *stepper = calloc(1, sizeof(*stepper));
	if (!stepper)
		return tracer_error_nomem();
	*ret = stepper;
	stepper->options = *options;
	stepper->cpu = sched_getcpu();
	cpu_set_t here;
	CPU_ZERO(&here);
	CPU_SET(stepper->cpu, &here);
	sched_setaffinity(0, sizeof(here), &here);

	struct tracer_error *err = threads_seize(stepper);
	uint32_t live_tid = 0;
	map_for_each(&stepper->threads, entry)
		live_tid = (uint32_t)entry->key;
	packer_set_up(stepper, live_tid);
	stepper->step.memory_fd = err ? -1 : proc_open(live_tid, "mem", O_RDWR);
	if (!err && stepper->step.memory_fd < 0)
		err = tracer_error_create(errno, "open the memory of process %u", options->pid);
	if (err)
		leave(stepper, NULL);
	return err;
}

void stepper_run(struct stepper *stepper)
{
	struct packer *packer = &stepper->packer;
	for (;;) {
		if (*stepper->options.stop || packer_finished(packer))
			leave(stepper, NULL);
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
	struct bytes reason = bytes_of_string(stepper->reason);
	packer_send(packer, RAW_INSN_DONE, &reason, 1);

	close_if_open(&packer->pagemap_fd);
	step_deinit(&stepper->step);
	map_for_each(&stepper->threads, entry)
		free(entry->pointer);
	map_deinit(&stepper->threads);
	vec_deinit(&stepper->waiting);
	free(stepper);
}
