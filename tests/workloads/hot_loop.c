/*
 * hot_loop getppid|switch COUNT: makes that many syscalls, or round trips between two threads on
 * one CPU, and prints the nanoseconds that each took.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int ping[2], pong[2];

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void *answer(void *unused)
{
	for (char byte; read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1;)
		;
	return unused;
}

static void start_partner(void)
{
	cpu_set_t here;
	pthread_t thread;
	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	if (sched_setaffinity(0, sizeof(here), &here) || pipe(ping) || pipe(pong) ||
	    pthread_create(&thread, NULL, answer, NULL))
		abort();
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	long count = strtol(argv[2], NULL, 10);
	int switching = !strcmp(argv[1], "switch");
	if (switching)
		start_partner();
	double start = now();
	char byte = 0;
	for (long i = 0; i < count; i++)
		if (!switching)
			syscall(SYS_getppid);
		else if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1)
			return 1;
	printf("%f\n", (now() - start) / (double)count);
	return 0;
}
