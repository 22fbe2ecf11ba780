/* Ways of using and leaving the CPU. Each case prints what the kernel has counted for it. */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stack_burn.h"

#define CROWD 3
#define RACES 30000

static int baton;

static void in_threads(int count, void *(*fn)(void *))
{
	pthread_t threads[CROWD];
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, fn, (void *)i))
			abort();
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void print_cpu_time(void)
{
	struct rusage children;
	struct timespec own;
	getrusage(RUSAGE_CHILDREN, &children);
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
	long seconds = own.tv_sec + children.ru_utime.tv_sec + children.ru_stime.tv_sec;
	printf("%ld\n", seconds * 1000000000 + own.tv_nsec +
				(children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1000);
}

/*
 * A virtual machine's host may pause the CPU for some milliseconds in mid-switch. The scheduler
 * dates that switch before the pause, and perf after it. This runs long enough to dwarf that.
 */
static void *works_and_naps(void *unused __attribute__((unused)))
{
	printf("%d\n", gettid());
	for (int i = 0; i < 160; i++) {
		FOR_MS(6) spin(10000);
		usleep(5000);
	}
	return NULL;
}

static void crowded(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	in_threads(CROWD, works_and_naps);
}

/* One thread keeps going to sleep, and the other wakes it as soon as it can. */
static void *races(void *waker)
{
	if (!waker) {
		pthread_setname_np(pthread_self(), "sleeper");
		printf("%d\n", gettid());
	}
	for (int i = 0; !waker && i < RACES; i++)
		syscall(SYS_futex, &baton, FUTEX_WAIT_PRIVATE, 0, NULL);
	if (!waker)
		__atomic_store_n(&baton, 1, __ATOMIC_RELAXED);
	while (!__atomic_load_n(&baton, __ATOMIC_RELAXED))
		if (!syscall(SYS_futex, &baton, FUTEX_WAKE_PRIVATE, 1))
			sched_yield();
	return NULL;
}

static void race(void)
{
	in_threads(2, races);
}

static void short_processes(void)
{
	for (int i = 0; i < 300; i++) {
		if (!fork())
			_exit(execl("/bin/true", "true", NULL));
		wait(NULL);
	}
	print_cpu_time();
}

static void *spins_briefly(void *unused __attribute__((unused)))
{
	spin(1000000);
	return NULL;
}

static void short_threads(void)
{
	for (int i = 0; i < 300; i++)
		in_threads(1, spins_briefly);
	print_cpu_time();
}

static void *spins_and_execs(void *unused __attribute__((unused)))
{
	FOR_MS(200) spin(10000);
	_exit(execl("/proc/self/exe", "turns", "after-exec", NULL));
}

static void exec_from_thread(void)
{
	in_threads(1, spins_and_execs);
}

static void after_exec(void)
{
	FOR_MS(100) spin(10000);
	print_cpu_time();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "crowded", crowded },		  { "race", race },
		{ "processes", short_processes }, { "threads", short_threads },
		{ "exec", exec_from_thread },	  { "after-exec", after_exec },
	};
	for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			return 0;
		}
	}
	return 2;
}
