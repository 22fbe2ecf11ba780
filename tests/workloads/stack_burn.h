/* What the workloads for stack tests share. */
#pragma once

#include <time.h>

/* A function that stays one, under its own name. */
#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif

/* After a call, keeps it from becoming a jump. */
#define NOT_A_TAIL_CALL() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) void spin(long rounds)
{
	for (long i = 0; i < rounds; i++)
		__asm__ volatile("");
}

static inline long cpu_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Repeats the statement that follows for this much of the thread's CPU time. */
#define FOR_MS(ms) for (long until_ = cpu_ms() + (ms); cpu_ms() < until_;)
