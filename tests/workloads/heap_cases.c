/* Ways of using the heap, chosen by name. After a second argument, it waits for a line first. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "handshake.h"
#include "stack_burn.h"

#define MIB (1 << 20)
#define CACHE_SLOTS 1024

static void *volatile sink;
static volatile size_t too_much = SIZE_MAX / 2;

#define SITE(name)                          \
	KEPT static void *name(size_t size) \
	{                                   \
		void *block = malloc(size); \
		sink = block;               \
		return block;               \
	}
SITE(small_blocks)
SITE(large_blocks)
SITE(mixed_blocks)
SITE(fill_cache)
SITE(xmalloc)
SITE(in_parent)
SITE(in_child)
SITE(in_handler)
SITE(in_fiber)
SITE(at_depth)
SITE(scratch)
SITE(moved)
SITE(spike)
SITE(unresized)

/* 2 GiB from each site. The last keeps every fourth block, but never touches one. */
static void volumes(void)
{
	for (int i = 0; i < 128 * 1024; i++)
		free(small_blocks(16 * 1024));
	for (int i = 0; i < 2048; i++)
		free(large_blocks(MIB));
	for (int i = 0; i < 8192; i++) {
		void *block = mixed_blocks(i % 2 ? 500 * 1024 : 12 * 1024);
		if (i % 4 != 1)
			free(block);
	}
}

KEPT static void forget_session(void)
{
	sink = xmalloc(16 * 1024);
}

/* A cache that stops at 64 MiB, beside a leak that reaches 32. */
static void leak(void)
{
	static void *cache[CACHE_SLOTS];
	memset(sink = malloc(32 * MIB), 1, 32 * MIB);
	handshake("ready");
	for (int step = 0; step < 2048; step++) {
		for (int i = 0; i < 4; i++) {
			void **slot = &cache[(step * 4 + i) % CACHE_SLOTS];
			free(*slot);
			*slot = fill_cache(64 * 1024);
		}
		forget_session();
	}
	handshake("done");
}

static void *churn(void *stop)
{
	while (!__atomic_load_n((int *)stop, __ATOMIC_RELAXED)) {
		free(scratch(48));
		sched_yield();
	}
	return NULL;
}

static void on_signal(int number __attribute__((unused)))
{
	in_handler(33);
}

/* Forks while other threads allocate. Half of the children exec. */
static void family(const char *self)
{
	pthread_t threads[2];
	int stop = 0, status;
	void *inherited = in_parent(100);
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, churn, &stop);
	for (int i = 0; i < 20; i++) {
		if (!fork()) {
			free(inherited);
			in_child(200);
			if (i % 2) {
				closefrom(3);
				execl(self, self, "signals", NULL);
			}
			_exit(0);
		}
		if (wait(&status) < 0 || status)
			abort();
	}
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static void signals(void)
{
	static char alternate[64 * 1024];
	sigaltstack(&(stack_t){ .ss_sp = alternate, .ss_size = sizeof(alternate) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
}

KEPT static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		at_depth(55);
	sink = NULL;
}

static void fiber(void)
{
	sink = in_fiber(44);
}

static void odd_stacks(void)
{
	static char stack[64 * 1024];
	static ucontext_t here, there;
	descend(1000);
	descend(5000);
	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	there.uc_link = &here;
	makecontext(&there, fiber, 0);
	swapcontext(&here, &there);
}

static int cpu_take(int index)
{
	static cpu_set_t allowed;
	cpu_set_t one;
	if (!CPU_COUNT(&allowed))
		sched_getaffinity(0, sizeof(allowed), &allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !index--)
			CPU_SET(cpu, &one);
	return sched_setaffinity(0, sizeof(one), &one) == 0;
}

/* Prints whether there was a second CPU. */
static void figures(void)
{
	void *blocks[10];
	cpu_take(0);
	for (int i = 1; i <= 10; i++)
		free(scratch(10 * (size_t)i));
	for (volatile int i = 0; i < 10; i++)
		blocks[i] = spike(MIB);
	for (int i = 0; i < 10; i++)
		free(blocks[i]);
	for (volatile int i = 0; i < 10; i++)
		blocks[i] = moved(64);
	void *kept = unresized(77);
	errno = 0;
	if (realloc(kept, too_much) || errno != ENOMEM)
		abort();
	nanosleep(&(struct timespec){ .tv_nsec = 20000000 }, NULL);
	int migrated = cpu_take(1);
	for (int i = 0; i < 10; i++)
		free(blocks[i]);
	printf("%d\n", migrated);
}

/* Allocates a million blocks after each line, of which it keeps one in a thousand. */
static void flood(void)
{
	while (handshake("ready")) {
		for (int i = 0; i < 1000000; i++) {
			void *block = scratch(16 + (size_t)i % 64);
			if (i % 1000)
				free(block);
		}
	}
}

/* Each worker allocates less than the default interval, and all of them 600 MiB. */
static void workers(void)
{
	for (int i = 0; i < 1536; i++) {
		if (!fork())
			_exit(!in_child(400 * 1024));
		wait(NULL);
	}
}

static void *outlive(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	handshake("alone");
	in_child(555);
	handshake("done");
	return NULL;
}

static void orphan(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, outlive, (void *)pthread_self());
	pthread_exit(NULL);
}

/* Its table says that the return address is where it has put a 1. */
void call_with_wrong_table(void (*function)(void));
__asm__(".text; call_with_wrong_table: .cfi_startproc; push $1; call *%rdi; pop %rax; ret;"
	".cfi_endproc");

static void wrong_table(void)
{
	call_with_wrong_table(fiber);
	call_with_wrong_table(signals);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "volumes", volumes },		{ "leak", leak },
		{ "signals", signals },		{ "odd-stacks", odd_stacks },
		{ "figures", figures },		{ "flood", flood },
		{ "workers", workers },		{ "orphan", orphan },
		{ "wrong-table", wrong_table },
	};
	if (argc > 2)
		handshake("ready");
	if (argc > 1 && !strcmp(argv[1], "family"))
		family(argv[0]);
	for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(cases[0]); i++)
		if (!strcmp(argv[1], cases[i].name))
			cases[i].run();
	sink = NULL;
	return 0;
}
