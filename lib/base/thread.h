#pragma once

#include <pthread.h>
#include <signal.h>

/* pthread_create(), for a thread that starts with every signal blocked. */
static inline int thread_create_masked(pthread_t *thread, const pthread_attr_t *attributes,
				       void *(*run)(void *arg), void *arg)
{
	sigset_t all, previous;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	int errnum = pthread_create(thread, attributes, run, arg);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return errnum;
}
