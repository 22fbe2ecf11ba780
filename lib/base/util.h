/* Scope guards and the small macros that every file uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define ALIGN_UP(n, to) (((n) + (to)-1) / (to) * (to))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define USEC ((uint64_t)1000)
#define MSEC (1000 * USEC)
#define SEC (1000 * MSEC)

#define scoped(destructor) __attribute__((cleanup(destructor), unused))
#define scoped_fd scoped(close_if_open) int
#define scoped_free scoped(free_pointee)
#define scoped_file scoped(fclose_pointee) FILE

/* Defines destroy_pointee(), for use as scoped(destroy_pointee). */
#define DEFINE_GUARD(type, destroy)                    \
	static inline void destroy##_pointee(type **p) \
	{                                              \
		if (*p)                                \
			destroy(*p);                   \
	}

/* Hand a guarded resource to a new owner. */
#define take_fd(fd)                \
	({                         \
		int taken_ = (fd); \
		(fd) = -1;         \
		taken_;            \
	})
#define take_ptr(p)                         \
	({                                  \
		__typeof__(p) taken_ = (p); \
		(p) = NULL;                 \
		taken_;                     \
	})

/* The nearest whole number from 0 to INT64_MAX. A cast is undefined beyond its range. */
static inline uint64_t rounded(double value)
{
	return value >= 0x1p63 ? INT64_MAX : value > 0 ? (uint64_t)(value + 0.5) : 0;
}

static inline void close_if_open(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void free_pointee(void *p)
{
	free(*(void **)p);
}

DEFINE_GUARD(FILE, fclose)

static inline uint64_t nanoseconds_of(struct timespec time)
{
	return (uint64_t)time.tv_sec * SEC + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return nanoseconds_of(now);
}

/* The clock of every event. */
static inline uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}
