/* What needs the machine's own instructions, for code that may have no libc. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Gives -errno for a failure. */
static inline long raw_syscall(long number, long first, long second, long third, long fourth)
{
	register long r10 __asm__("r10") = fourth;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third), "r"(r10)
			 : "rcx", "r11", "memory");
	return number;
}

/* Gives the end of the copy. */
static inline void *bytes_copy_bare(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
	return to;
}

static inline void words_clear_bare(uint64_t *words, size_t count)
{
	__asm__ volatile("rep stosq" : "+D"(words), "+c"(count) : "a"(0UL) : "memory");
}

/* The counter that the processor's own traces are timed by; 0 where there are none. */
static inline uint64_t trace_clock(void)
{
	return __builtin_ia32_rdtsc();
}
