/* Kinds 64-67 and 72-75: language runtimes. */
#pragma once

/* clang-format off */
#define RUNTIME_EVENTS(X) \
	/* count tasks with one state and stack. A process's events of one time are a whole list. */ \
	X(64, tasks, F(STRING, runtime) F(STRING, state) F(UINT, count) F(STACK, stack)) \
	/* The collector has stopped the process count times, and the last of them has just ended. */ \
	X(72, pause, F(STRING, runtime) F(STRING, collector) F(UINT, count) F(UINT, duration_ns))
/* clang-format on */
