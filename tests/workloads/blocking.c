/* Waits of known length and cause. Prints the ids of its threads, by role. */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "handshake.h"
#include "stack_burn.h"

#define THREAD_LIMIT 2000
#define PARCEL_SIZE (1 << 20)
#define PARCEL_COUNT 10

pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t ready;
static int connection[2];
static _Atomic pid_t last_tid;

static long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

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

/* A waiter can be preempted on its way to sleep. This file says "running" until it has arrived. */
static void await_sleep(pid_t tid)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", tid);
	for (int first = 'r'; first == 'r'; usleep(100)) {
		FILE *file = fopen(path, "re");
		if (!file)
			abort();
		first = fgetc(file);
		fclose(file);
	}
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
	last_tid = gettid();
	pthread_barrier_wait(&ready);
	long began = now_ns();
	pthread_mutex_lock(&second_lock);
	printf("last_ns %ld\n", now_ns() - began);
	pthread_mutex_unlock(&second_lock);
	return NULL;
}

static KEPT void holds_lock(void)
{
	await_waiter(&first_lock);
	await_waiter(&second_lock);
	await_sleep(last_tid);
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

static void stay_on_this_cpu(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
}

/* The timer interrupts the spinning thread, which has no part in the wake-up. */
static void timers(void)
{
	stay_on_this_cpu();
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

static void *interrupts(void *unused __attribute__((unused)))
{
	for (;;)
		usleep(200);
	return NULL;
}

static void *sends_parcels(void *unused __attribute__((unused)))
{
	static char parcel[PARCEL_SIZE];
	for (int i = 0; i < PARCEL_COUNT; i++) {
		pthread_barrier_wait(&ready);
		await_sleep(getpid());
		usleep(30000);
		if (write(connection[1], parcel, sizeof(parcel)) != sizeof(parcel))
			abort();
	}
	return NULL;
}

static KEPT void reads_parcel(int file)
{
	for (ssize_t left = PARCEL_SIZE, size; left; left -= size)
		if ((size = splice(connection[0], NULL, file, NULL, (size_t)left, 0)) <= 0)
			abort();
}

/* An event loop whose splices block, and then copy where any kernel can preempt them. */
static void preempted(void)
{
	int file = memfd_create("parcels", 0);
	if (pipe(connection) || fcntl(connection[0], F_SETPIPE_SZ, PARCEL_SIZE) < 0)
		abort();
	stay_on_this_cpu();
	pthread_barrier_init(&ready, NULL, 2);
	start(interrupts);
	start(sends_parcels);
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 3);
	for (int i = 0; i < PARCEL_COUNT; i++) {
		pthread_barrier_wait(&ready);
		poll(NULL, 0, 0);
		reads_parcel(file);
		poll(NULL, 0, 0);
	}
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
		{ "crowd", crowd },   { "pool", pool },		{ "preempted", preempted },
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
