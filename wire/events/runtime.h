/* Kinds 64-67: what every language runtime has. */
#pragma once

/* clang-format off */
#define RUNTIME_EVENTS(X) \
	/* count tasks with one state and stack. A process's events of one time are a whole list. */ \
	X(64, tasks, F(STRING, runtime) F(STRING, state) F(UINT, count) F(STACK, stack))
/* clang-format on */
