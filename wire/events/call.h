/* Kinds 32-35: function calls. */
#pragma once

/* clang-format off */
#define CALL_EVENTS(X) \
	/* context tells goroutines apart, and is 0 where a thread has one stack of calls. */ \
	X(32, call, F(STRING, function) F(STRING, object) F(ADDR, context) F(UINT, depth) \
		    F(ADDR, arg0) F(ADDR, arg1) F(ADDR, arg2) F(ADDR, arg3) F(ADDR, arg4) \
		    F(ADDR, arg5) F(STACK, stack) F(UINT, patched)) \
	/* total_ns and self_ns are what this event adds to the function's totals. */ \
	X(33, call_end, F(STRING, function) F(STRING, object) F(ADDR, context) F(UINT, depth) \
			F(UINT, how) F(INT, ret) F(UINT, duration_ns) F(UINT, total_ns) \
			F(UINT, self_ns)) \
	/* A --trigger fired, on something that took duration_ns. */ \
	X(34, trigger, F(TEXT, rule) F(UINT, duration_ns))
/* clang-format on */

/* ret holds for the first two. */
enum call_ending {
	CALL_RETURNED,
	CALL_RESUMED, /* It returned after it had been given up as CALL_LEFT. */
	CALL_JUMPED,  /* It ended in a tail call that cannot be followed. */
	CALL_THROWN,  /* An exception passed through it, and has now been caught. */
	/* By longjmp or a switch of stacks. duration_ns ends where it was last seen at work. */
	CALL_LEFT,
	CALL_UNFINISHED, /* The thread or the recording ended first. */
};
