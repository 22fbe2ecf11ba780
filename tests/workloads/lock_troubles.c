/* Locks that hold threads up, one way for each argument. It prints a line once they do. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stack_burn.h"

pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, ledger = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t routes = PTHREAD_RWLOCK_INITIALIZER, peers = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t both;

KEPT void *debit(void *unused)
{
	pthread_mutex_lock(&accounts);
	pthread_barrier_wait(&both);
	return pthread_mutex_lock(&ledger) ? unused : &ledger;
}

KEPT void *audit(void *unused)
{
	pthread_mutex_lock(&ledger);
	pthread_barrier_wait(&both);
	return pthread_mutex_lock(&accounts) ? unused : &accounts;
}

KEPT void *add_route(void *unused)
{
	pthread_rwlock_wrlock(&routes);
	pthread_barrier_wait(&both);
	return pthread_rwlock_rdlock(&peers) ? unused : &peers;
}

KEPT void *add_peer(void *unused)
{
	pthread_rwlock_wrlock(&peers);
	pthread_barrier_wait(&both);
	return pthread_rwlock_wrlock(&routes) ? unused : &routes;
}

KEPT void *upgrade(void *unused)
{
	pthread_rwlock_rdlock(&routes);
	pthread_barrier_wait(&both);
	return pthread_rwlock_wrlock(&routes) ? unused : &routes;
}

KEPT void fetch_rates(void)
{
	usleep(60000);
	NOT_A_TAIL_CALL();
}

KEPT void *refresh(void *unused)
{
	for (;; usleep(5000)) {
		pthread_mutex_lock(&accounts);
		fetch_rates();
		pthread_mutex_unlock(&accounts);
	}
	return unused;
}

KEPT void *look_up(void *unused)
{
	for (;; usleep(1000)) {
		pthread_mutex_lock(&accounts);
		pthread_mutex_unlock(&accounts);
	}
	return unused;
}

KEPT void *idle_worker(void *unused)
{
	static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
	pthread_mutex_lock(&ledger);
	for (;;)
		pthread_cond_wait(&work, &ledger);
	return unused;
}

KEPT void *tick(void *unused)
{
	for (;;)
		usleep(100000);
	return unused;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void *(*threads[8])(void *);
	} cases[] = {
		{ "mutexes", { debit, audit, tick } },
		{ "rwlocks", { add_route, add_peer, tick } },
		{ "upgrades", { upgrade, upgrade } },
		{ "convoy",
		  { refresh, look_up, look_up, look_up, idle_worker, idle_worker, tick } },
		{ "pool", { idle_worker, idle_worker, idle_worker } },
	};
	pthread_t thread = pthread_self();
	pthread_barrier_init(&both, NULL, 2);
	for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++)
		for (size_t j = 0; !strcmp(argv[1], cases[i].name) && cases[i].threads[j]; j++)
			if (pthread_create(&thread, NULL, cases[i].threads[j], NULL))
				abort();
	puts("started");
	fflush(stdout);
	return pthread_join(thread, NULL);
}
