// go:build cgo

/* The C side of foreign.go. Each function goes on after its call, so that it keeps its frame. */
#include <pthread.h>
#include <unistd.h>

void calledBack(int tell);
void calledByThread(void);

static volatile int sink;

void c_spin(void)
{
	for (int i = 0; i < 200000; i++)
		sink++;
}

void c_call_back(int tell)
{
	calledBack(tell);
	sink++;
}

static void *c_thread(void *arg)
{
	calledByThread();
	return arg;
}

void c_start_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, c_thread, NULL);
	pthread_join(thread, NULL);
}

void c_sleep(void)
{
	for (;;)
		pause();
}
