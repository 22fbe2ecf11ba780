/* What the files of the injector share. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/buf.h"
#include "base/util.h"
#include "borrow.h"
#include "inject/inject.h"

struct held_thread {
	uint32_t tid;
	bool stopped;
	bool borrowed; /* It has our registers, not its own. */
	int signal;    /* That it was about to take when it stopped. */
	tracee_registers own;
};

typedef VEC(struct sock_filter) seccomp_program;
typedef VEC(seccomp_program) seccomp_programs;

struct inject {
	uint32_t pid;
	int memory;
	struct buf maps_text;
	inject_mappings maps;
	uint64_t ceiling; /* The first thread's stack may grow down to here. */
	uint64_t pause_ns;
	bool is_held;	  /* See command.h. */
	bool is_confined; /* A thread has been seen under seccomp. */

	/* During a pause. Thread 0 makes the system calls. */
	VEC(struct held_thread) threads;
	bool overdue;	  /* Atomic. */
	uint64_t code;	  /* Where BORROW_CODE is, or 0 before the first call. */
	uint64_t scratch; /* A page for the calls' arguments, or 0. */
	seccomp_programs filters;
};

enum stop_kind {
	STOP_INTERRUPT,
	STOP_SIGNAL,
	STOP_SYSCALL,
};

/* The kernel's own results for a system call that is to start again. */
enum {
	RESTART_SYS = 512,
	RESTART_NO_INTERRUPT,
	RESTART_NO_HANDLER,
	RESTART_BLOCK = 516,
};

/* Waits for the thread's next stop. ESRCH if it has gone. */
struct tracer_error *thread_await(struct inject *inject, struct held_thread *thread,
				  enum stop_kind *ret);
/* Reads its own registers, at a stop. */
struct tracer_error *thread_settle(struct inject *inject, struct held_thread *thread);
/* The registers with which it would go on, if no signal came. */
tracee_registers thread_onward(const struct held_thread *thread);

/* Lower is better. */
enum stop_cost {
	STOP_COSTS_NOTHING, /* It sleeps in a call that goes on where it left off. */
	STOP_COSTS_TIME,
	STOP_RESETS_TIMEOUT,
	STOP_HARMS, /* It is in the middle of a write, or cannot stop. */
};

enum stop_cost stop_cost_of(uint32_t pid, uint32_t tid);
/* Whether a call that gave EINTR has done nothing, and can be made again. */
bool syscall_can_repeat(long number);

/* Of a thread that is stopped; none if it has no filter. */
struct tracer_error *seccomp_read(uint32_t tid, seccomp_programs *ret);
/* Whether every filter lets the call run or fail, and so none kills, signals or reports. */
bool seccomp_tolerates(const seccomp_programs *filters, const struct seccomp_data *call);
/* Whether every filter lets the call run. */
bool seccomp_allows(const seccomp_programs *filters, const struct seccomp_data *call);
void seccomp_release(seccomp_programs *filters);
