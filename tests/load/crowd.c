/*
 * crowd WHAT COUNT: many of one thing, each making the mark of its number. It says "ready", waits
 * for a line, works, says "done", and waits again.
 *   threads    that all exist before "ready", and mark after it
 *   births     the same, but they start after "ready"
 *   processes  that exec, mark and exit, four at a time
 *   mappings   of code, half before "ready" and half after; each lies in its mark's stack
 *   cpus       a thread on each CPU makes COUNT marks, numbered from its CPU times COUNT
 *   flood      the same with getppid, as fast as it goes
 *   faults     the same with page faults
 */
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "mark.h"

#define THREAD_STACK_SIZE (64 << 10)
#define PROCESSES_AT_ONCE 4
#define PAGE 4096
#define FAULT_SPAN (1 << 20) /* Too small for a huge page. */

static pthread_barrier_t started, released;

static void *thread_main(void *number)
{
	char name[32];
	snprintf(name, sizeof(name), "t%d", (int)(long)number);
	pthread_setname_np(pthread_self(), name);
	pthread_barrier_wait(&started);
	pthread_barrier_wait(&released);
	mark((long)number);
	return NULL;
}

static KEPT void run_threads(long count, int late)
{
	pthread_t *threads = calloc((size_t)count, sizeof(*threads));
	pthread_attr_t attr;
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, THREAD_STACK_SIZE);
	pthread_barrier_init(&started, NULL, (unsigned)count + 1);
	pthread_barrier_init(&released, NULL, (unsigned)count + 1);
	if (late)
		handshake("ready");
	for (long i = 0; i < count; i++)
		MUST(!pthread_create(&threads[i], &attr, thread_main, (void *)i));
	pthread_barrier_wait(&started);
	if (!late)
		handshake("ready");
	pthread_barrier_wait(&released);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static KEPT void run_processes(const char *self, long count)
{
	handshake("ready");
	for (long i = 0; i < count; i++) {
		char number[32];
		snprintf(number, sizeof(number), "%ld", i);
		if (i >= PROCESSES_AT_ONCE)
			wait(NULL);
		pid_t child = fork();
		MUST(child >= 0);
		if (!child)
			_exit(execl(self, self, "one", number, NULL));
	}
	while (wait(NULL) > 0)
		;
}

typedef void relay_fn(void (*fn)(long), long number);

/* It refers to nothing, so it works wherever its page is mapped. */
static KEPT __attribute__((aligned(PAGE))) void relay(void (*fn)(long), long number)
{
	fn(number);
	NOT_A_TAIL_CALL();
}

/* The kernel cannot join neighbours, since they all have one offset. */
static KEPT void run_mappings(const char *self, long count)
{
	extern const char file_start[] __asm__("__ehdr_start");
	relay_fn **copies = calloc((size_t)count, sizeof(*copies));
	int fd = open(self, O_RDONLY | O_CLOEXEC);
	for (long i = 0; i < count; i++) {
		if (i == count / 2)
			handshake("ready");
		copies[i] = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd,
				 (const char *)relay - file_start);
		MUST(copies[i] != MAP_FAILED);
	}
	for (long i = 0; i < count; i++)
		copies[i](mark, i);
	free(copies);
}

struct share {
	pthread_t thread;
	long first, count;
	void (*step)(long number);
};

static void call_getppid(long number __attribute__((unused)))
{
	syscall(SYS_getppid);
}

static void touch_new_page(long number)
{
	static __thread volatile char *pages;
	if (!pages)
		pages = mmap(NULL, FAULT_SPAN, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (number * PAGE % FAULT_SPAN == 0)
		madvise((void *)pages, FAULT_SPAN, MADV_DONTNEED);
	(void)pages[number * PAGE % FAULT_SPAN];
}

static void *share_main(void *arg)
{
	const struct share *share = arg;
	pthread_barrier_wait(&released);
	for (long i = 0; i < share->count; i++)
		share->step(share->first + i);
	return NULL;
}

static KEPT void run_cpus(long count, void (*step)(long number))
{
	static struct share shares[CPU_SETSIZE];
	cpu_set_t allowed, one;
	MUST(!sched_getaffinity(0, sizeof(allowed), &allowed));
	pthread_barrier_init(&released, NULL, (unsigned)CPU_COUNT(&allowed) + 1);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		struct share *share = &shares[cpu];
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		*share = (struct share){ 0, cpu * count, count, step };
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		MUST(!pthread_create(&share->thread, NULL, share_main, share) &&
		     !pthread_setaffinity_np(share->thread, sizeof(one), &one));
	}
	handshake("ready");
	pthread_barrier_wait(&released);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			pthread_join(shares[cpu].thread, NULL);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	long count = strtol(argv[2], NULL, 10);
	if (!strcmp(argv[1], "one")) {
		mark(count);
		return 0;
	}
	if (!strcmp(argv[1], "processes"))
		run_processes(argv[0], count);
	else if (!strcmp(argv[1], "mappings"))
		run_mappings(argv[0], count);
	else if (!strcmp(argv[1], "cpus"))
		run_cpus(count, mark);
	else if (!strcmp(argv[1], "flood"))
		run_cpus(count, call_getppid);
	else if (!strcmp(argv[1], "faults"))
		run_cpus(count, touch_new_page);
	else if (!strcmp(argv[1], "threads") || !strcmp(argv[1], "births"))
		run_threads(count, !strcmp(argv[1], "births"));
	else
		return 2;
	handshake("done");
	return 0;
}
