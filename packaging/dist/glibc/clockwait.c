/* pthread_cond_clockwait(), of glibc 2.30, for a condition with the default clock. */
#include <pthread.h>

#include "base/util.h"
#include "fallback.h"

FALLBACK(int, pthread_cond_clockwait, pthread_cond_t *condition, pthread_mutex_t *mutex,
	 clockid_t clock, const struct timespec *deadline)
{
	if (NATIVE(pthread_cond_clockwait))
		return NATIVE(pthread_cond_clockwait)(condition, mutex, clock, deadline);
	struct timespec now, wall;
	clock_gettime(clock, &now);
	clock_gettime(CLOCK_REALTIME, &wall);
	uint64_t end = nanoseconds_of(wall) + nanoseconds_of(*deadline) - nanoseconds_of(now);
	wall = (struct timespec){ (time_t)(end / SEC), (long)(end % SEC) };
	return pthread_cond_timedwait(condition, mutex, &wall);
}
