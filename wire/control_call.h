/*
 * How a program speaks to whatever records it: prctl(PR_SET_NAME, its present name, CONTROL_MAGIC |
 * op, argument, size). That changes nothing, and fires the seldom used task_rename tracepoint,
 * where BPF reads the spare registers. So it needs no descriptor, works in any namespace and with
 * -p, and adds nothing to other system calls. It needs no libc.
 */
#pragma once

#define CONTROL_MAGIC 0x5452414345520000ULL /* "TRACER" */
#define CONTROL_OP_MASK 0xffffULL
#define CONTROL_TEXT_LIMIT 512

/* Set for a command that `tracectl record` runs, so that it starts no recording of its own. */
#define RECORDING_VARIABLE "TRACER_RECORDING"

enum control_op {
	CONTROL_START = 1,
	CONTROL_STOP,
	CONTROL_MARK,	/* The argument is the text. */
	CONTROL_FINISH, /* The process exits; the argument is the pid of the tracectl it started. */
	/* The argument is the pid and tid that the thread's records in a user ring will claim. */
	CONTROL_HELLO,
	CONTROL_HEAP_HELLO, /* TRAP_HELLO, from under an emulator or a stepper. */
};
