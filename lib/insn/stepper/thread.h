/* One thread under ptrace: what stepping changes in it, and how that is undone. */
#pragma once

#include <sched.h>
#include <sys/ptrace.h>

#include "insn/exact/shape.h"
#include "insn/stepper/stepper.h"
#include "tracee.h"

enum thread_state {
	THREAD_FREE,	 /* At full speed, or in a group stop. */
	THREAD_READY,	 /* Stopped, until its turn comes. */
	THREAD_STEPPING, /* It stops by itself at once: after an instruction, or entering a call. */
	THREAD_IN_SYSCALL,
};

struct thread {
	uint32_t pid, tid;
	enum thread_state state;
	tracee_registers regs;	/* As of its last stop. */
	int signal;		/* To deliver when it resumes. */
	enum run_start start;	/* Of its next instruction. */
	uint64_t entry_sp;	/* At the entry to --within's function; 0 outside it. */
	long starts;		/* tracer_start() calls less tracer_stop() calls. */
	unsigned handler_depth; /* Of the signal handlers entered since. */
	uint64_t handler_sp;	/* At the entry to the outermost. */
	uint64_t stepped_page;	/* Where its last instruction was, if that was stepped; else 0. */
	bool armed;		/* Its breakpoints are on. */
	bool group_stop_due;	/* It was let out of one to collect a trap of ours. */
	bool listening;		/* It is in one now. */
	bool held;		/* The watchdog has sent it SIGSTOP. */

	bool borrowed;
	bool blocks_trap;
	cpu_set_t own_cpus;
};

/* Opens /proc/TID/NAME. */
int thread_proc_open(uint32_t tid, const char *name, int flags);
/* A ptrace request. A thread that has been killed fails them all, and then reports. */
long thread_request(const struct thread *thread, enum __ptrace_request request, uintptr_t addr,
		    uintptr_t data);
/* Resumes it, with any signal that waits. */
void thread_resume(struct thread *thread, enum __ptrace_request request, enum thread_state state);

/* Readies it for single steps on this CPU. */
void thread_borrow(struct thread *thread, int cpu);
/* Undoes that, before anything could see it: a system call, a handler's frame, the detach. */
void thread_give_back(struct thread *thread);

/* Turns the breakpoints on, or off for NULL. False if the kernel refuses them. */
bool thread_arm(struct thread *thread, const struct stepper_entries *entries);

/* Whether it resumes with a system call that its stop has interrupted. */
bool thread_restarts_syscall(const struct thread *thread);
/* Has a wait restart that would fail with EINTR only because the thread is traced. */
void thread_hide_interruption(struct thread *thread);
/* Whether the call that it is entering runs a program with set ids or capabilities. */
bool thread_execs_privileged(const struct thread *thread, int memory_fd);
bool thread_has_trap_pending(const struct thread *thread);
bool thread_handles_signal(const struct thread *thread, int signal);
