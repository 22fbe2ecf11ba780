/*
 * probed_rivals CALLS: threads on one CPU that call probed(thread, i) CALLS times each, and keep
 * preempting one another, so that some are caught in the middle of the probe's program.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "stack_burn.h"

#define THREAD_COUNT 4

static long calls;

static KEPT long probed(long thread, long i)
{
	NOT_A_TAIL_CALL();
	return thread + i;
}

/* All but the first run at a real-time priority, so each wake-up preempts at once. */
static KEPT void *rival(void *number)
{
	struct sched_param priority = { (int)(long)number };
	if (number && pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority))
		abort();
	printf("%d %ld\n", gettid(), (long)number);
	for (long i = 0; i < (number ? calls : 10 * calls); i++) {
		probed((long)number, i);
		if (number)
			usleep(1000 * (unsigned)(long)number);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (argc != 2 || sched_setaffinity(0, sizeof(one), &one))
		return 2;
	calls = atol(argv[1]);
	pthread_t threads[THREAD_COUNT];
	for (long i = 0; i < THREAD_COUNT; i++)
		if (pthread_create(&threads[i], NULL, rival, (void *)i))
			abort();
	for (long i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
