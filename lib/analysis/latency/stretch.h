/* One thread's time from a wait for work to the next, and what most of it went to. */
#pragma once

#include "analysis/latency/stall_reads.h"
#include "query/rows.h"

/* A thread's time in each state up to a moment. */
struct thread_clock {
	uint64_t at, running, runnable, blocked;
	uint64_t preempted;    /* The part of runnable that interrupted its own code. */
	enum task_state state; /* From then on. */
	bool is_preempted;
};

/* A zeroed one has not begun. */
struct stretch {
	bool open, partial; /* partial: it began before the reading did. */
	struct thread_clock start;
	struct map samples, waits; /* Weights by stack. */
	struct map calls;	   /* Blocked time by (1 + syscall) << 32 | file. */
	struct stall_reads reads;
};

struct stall {
	uint64_t start, duration, running, runnable, blocked;
	enum task_state state; /* The one that had the most time. */
	bool state_is_known;
	uint32_t stack;
	uint32_t syscall, file; /* That had most of the blocked time: 1 + a number, and a string. */
	bool partial, cut;	/* cut: the trace has more of it than was read. */
	struct stall_read read;
};

void stretch_begin(struct stretch *stretch, struct thread_clock start);
void stretch_deinit(struct stretch *stretch);
/* call is NULL for a wait outside any. */
struct tracer_error *stretch_add_blocked(struct stretch *stretch, uint32_t stack,
					 const struct event_syscall *call, uint64_t ns);
/* Fills in all but the flags. */
struct tracer_error *stretch_describe(const struct stretch *stretch,
				      const struct tracer_reader *reader, struct thread_clock end,
				      struct stall *ret);

void stall_rows_init(struct rows *rows);
void stall_add_row(const struct stall *stall, const struct tracer_reader *reader,
		   const struct task *task, struct rows *rows);
