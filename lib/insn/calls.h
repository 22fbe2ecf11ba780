/* Infers each thread's call stack from the instructions that it executed. */
#pragma once

#include "insn/stream.h"

enum insn_call_flag {
	INSN_CALL_BEGAN_EARLIER = 1, /* Found running: its call precedes the trace, or a gap. */
	INSN_CALL_UNFINISHED = 2,    /* Still running at a gap or at the end. */
	INSN_CALL_UNWOUND = 4,	     /* Left by longjmp, an exception or a switch of stacks. */
	INSN_CALL_TAIL = 8,	     /* Entered, or left, by a jump to a function's start. */
	INSN_CALL_HANDLER = 16,	     /* Entered by a signal, an interrupt or a system call. */
};

struct insn_call {
	const struct task *task; /* As in struct insn_run; lasts for the callback. */
	uint64_t time;
	uint32_t cpu;
	uint32_t depth; /* The number of known callers. */
	uint32_t flags; /* enum insn_call_flag */
	const struct insn_function *function;
	uint64_t instructions; /* That the thread has executed so far. */
};

/* On each thread the two nest strictly, and every enter gets its leave. */
struct insn_call_sink {
	struct tracer_error *(*enter)(struct insn_call_sink *sink, const struct insn_call *call);
	struct tracer_error *(*leave)(struct insn_call_sink *sink, const struct insn_call *call);
};

/* Zero it, set sink, and give insn_calls_consumer() to insn_stream_create(). */
struct insn_calls {
	struct insn_consumer consumer;
	struct insn_call_sink *sink;
	struct map threads;
};

struct insn_consumer *insn_calls_consumer(struct insn_calls *calls);
/* After insn_stream_finish(): leaves whatever is still running. */
struct tracer_error *insn_calls_finish(struct insn_calls *calls);
void insn_calls_deinit(struct insn_calls *calls);
