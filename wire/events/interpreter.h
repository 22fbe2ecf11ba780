/* Kinds 68-71: interpreters with a global lock. */
#pragma once

/* clang-format off */
#define INTERPRETER_EVENTS(X) \
	/* At its sample or wait of this time the thread held the lock, which the other wanted. */ \
	X(68, gil_held, F(UINT, waiter_tid))
/* clang-format on */
