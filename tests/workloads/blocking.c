/* Waits of known length and cause. Prints the ids of its threads, by role. */
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "handshake.h"
#include "stack_burn.h"

#define THREAD_LIMIT 2000

pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t ready;
static int connection[2];

static void introduce(const char *role)
{
	printf("%s %d\n", role, gettid());
	fflush(stdout);
}

static pthread_t start(void *(*fn)(void *))
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, fn, NULL))
		abort();
	return thread;
}

/* A contended mutex has 2 in its first word. */
static void await_waiter(pthread_mutex_t *lock)
{
	while (__atomic_load_n((int *)lock, __ATOMIC_RELAXED) != 2)
		usleep(100);
}

static KEPT void *passes_on(void *unused __attribute__((unused)))
{
	introduce("middle");
	pthread_mutex_lock(&second_lock);
	pthread_barrier_wait(&ready);
	pthread_mutex_lock(&first_lock);
	pthread_mutex_unlock(&second_lock);
	pthread_mutex_unlock(&first_lock);
	return NULL;
}

static KEPT void *waits_last(void *unused __attribute__((unused)))
{
	introduce("last");
	pthread_barrier_wait(&ready);
	pthread_mutex_lock(&second_lock);
	pthread_mutex_unlock(&second_lock);
	return NULL;
}

static KEPT void holds_lock(void)
{
	await_waiter(&first_lock);
	await_waiter(&second_lock);
	usleep(300000);
	pthread_mutex_unlock(&first_lock);
	NOT_A_TAIL_CALL();
}

static void chain(void)
{
	pthread_barrier_init(&ready, NULL, 2);
	pthread_mutex_lock(&first_lock);
	pthread_t middle = start(passes_on), last = start(waits_last);
	holds_lock();
	pthread_join(middle, NULL);
	pthread_join(last, NULL);
}

static void lock_both(const char *role, pthread_mutex_t *one, pthread_mutex_t *other)
{
	introduce(role);
	pthread_mutex_lock(one);
	pthread_barrier_wait(&ready);
	pthread_mutex_lock(other);
}

static KEPT void *locks_forwards(void *unused __attribute__((unused)))
{
	lock_both("forwards", &first_lock, &second_lock);
	return NULL;
}

static KEPT void *locks_backwards(void *unused __attribute__((unused)))
{
	lock_both("backwards", &second_lock, &first_lock);
	return NULL;
}

static void deadlock(void)
{
	pthread_barrier_init(&ready, NULL, 2);
	start(locks_forwards);
	start(locks_backwards);
	await_waiter(&first_lock);
	await_waiter(&second_lock);
	while (handshake("ready"))
		FOR_MS(100) getppid();
}

static long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static KEPT void naps_often(void)
{
	for (int i = 0; i < 3; i++)
		usleep(50);
	NOT_A_TAIL_CALL();
}

static KEPT void naps_seldom(void)
{
	usleep(50);
	NOT_A_TAIL_CALL();
}

static void naps(void)
{
	for (int i = 0; i < 2500; i++) {
		naps_often();
		naps_seldom();
	}
}

static KEPT void *spins(void *unused __attribute__((unused)))
{
	for (;;)
		getppid();
	return NULL;
}

/* The timer interrupts the spinning thread, which has no part in the wake-up. */
static void timers(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	start(spins);
	for (int i = 0; i < 20; i++)
		usleep(3000);
}

static KEPT void *sends_late(void *unused __attribute__((unused)))
{
	introduce("sender");
	usleep(200000);
	if (write(connection[0], "x", 1) != 1)
		abort();
	return NULL;
}

static void loopback(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	connection[0] = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
	    getsockname(listener, (void *)&address, &size) ||
	    connect(connection[0], (void *)&address, size))
		abort();
	connection[1] = accept(listener, NULL, NULL);
	pthread_t sender = start(sends_late);
	char byte;
	if (read(connection[1], &byte, 1) != 1)
		abort();
	pthread_join(sender, NULL);
}

static KEPT void stops_itself(void)
{
	raise(SIGSTOP);
	NOT_A_TAIL_CALL();
}

static KEPT void *sleeps_for_good(void *unused __attribute__((unused)))
{
	pthread_barrier_wait(&ready);
	pause();
	return NULL;
}

static void crowd(void)
{
	pthread_barrier_init(&ready, NULL, THREAD_LIMIT + 1);
	for (int i = 0; i < THREAD_LIMIT; i++)
		start(sleeps_for_good);
	pthread_barrier_wait(&ready);
	handshake("ready");
}

static KEPT void slow_job(void)
{
	long began = now_ns();
	usleep(200000);
	printf("slow_job_ns %ld\n", now_ns() - began);
}

static KEPT void *works(void *jobs)
{
	introduce("worker");
	for (int i = 0; i < 3; i++) {
		pthread_barrier_wait(&ready);
		sem_wait(jobs);
		if (i == 1)
			slow_job();
	}
	return NULL;
}

/* A worker that waits on a semaphore, and no event loop. */
static void pool(void)
{
	sem_t jobs;
	pthread_t worker;
	sem_init(&jobs, 0, 0);
	pthread_barrier_init(&ready, NULL, 2);
	pthread_create(&worker, NULL, works, &jobs);
	for (int i = 0; i < 3; i++) {
		pthread_barrier_wait(&ready);
		usleep(i == 2 ? 400000 : 100000);
		sem_post(&jobs);
	}
	pthread_join(worker, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "chain", chain },   { "deadlock", deadlock }, { "naps", naps },
		{ "timers", timers }, { "loopback", loopback }, { "stop", stops_itself },
		{ "crowd", crowd },   { "pool", pool },
	};
	introduce("main");
	for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			return 0;
		}
	}
	return 2;
}
