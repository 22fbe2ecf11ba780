/* Kinds 20-23 and 101: system calls. */
#pragma once

/* clang-format off */
#define SYSCALL_EVENTS(X) \
	/* Entry and exit in one. The event's time is the exit. */ \
	X(20, syscall, F(KEY, nr) F(UINT, duration_ns) F(INT, ret) F(ADDR, arg0) F(ADDR, arg1) \
		       F(ADDR, arg2) F(ADDR, arg3) F(ADDR, arg4) F(ADDR, arg5) F(UINT, flags) \
		       F(TEXT, path) \
		       /* What the first descriptor among the arguments is, and the result. */ \
		       F(STRING, file) F(STRING, new_file) \
		       /* What the detail_arg of syscall_info() points to; the start of the data buffer. */ \
		       F(DATA, detail) F(DATA, data) F(STACK, stack) F(UINT, goroutine)) \
	/* Calls that have no event of their own, since the thread's last such event. */ \
	/* error is their errno, or 0. duration_ns and result are sums. */ \
	X(101, thinned_syscalls, F(UINT, nr) F(UINT, error) F(UINT, calls) F(UINT, duration_ns) \
				 F(UINT, max_ns) F(UINT, result))
/* clang-format on */

/* Added to nr for a call through the 32-bit entry, which has a table of its own. */
#define SYSCALL_NR_32BIT 1024
/* Numbers from this on are in no table. */
#define SYSCALL_NR_LIMIT (SYSCALL_BASE_ARM64 + SYSCALL_ARCH_SPAN)

enum syscall_flag {
	SYSCALL_BEGAN_EARLIER = 1,   /* Before the attach, from which duration_ns counts. */
	SYSCALL_UNFINISHED = 2,	     /* Still in progress at the end; ret means nothing. */
	SYSCALL_NO_RETURN = 4,	     /* The thread ended inside it; ret means nothing. */
	SYSCALL_FOLLOWS_THINNED = 8, /* The thread's call before it has no event of its own. */
};

/* Shorter calls are the first to be thinned. */
#define SHORT_SYSCALL_NS 100000

/* An architecture's two tables have this many numbers, and the next is in no table. */
#define SYSCALL_ARCH_SPAN (2 * SYSCALL_NR_32BIT)
/* Added to nr on arm64. */
#define SYSCALL_BASE_ARM64 (2 * SYSCALL_ARCH_SPAN)
