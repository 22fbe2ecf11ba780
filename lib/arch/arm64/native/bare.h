/* What needs the machine's own instructions, for code that may have no libc. */
#pragma once

#include <stdint.h>

/* Gives -errno for a failure. */
static inline long raw_syscall(long number, long first, long second, long third, long fourth)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;
	register long x1 __asm__("x1") = second, x2 __asm__("x2") = third;
	register long x3 __asm__("x3") = fourth;
	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
	return x0;
}

/* The counter that the processor's own traces are timed by; 0 where there are none. */
static inline uint64_t trace_clock(void)
{
	return 0;
}
