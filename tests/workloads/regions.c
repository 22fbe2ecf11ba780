/*
 * Calls getppid() 100 times inside tracer_start() and tracer_stop(), and getpgrp() outside. It ends
 * with status 1 if the library left a trace on it: a signal, a child, a descriptor or an errno.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stack_burn.h"
#include "tracer_preload.h"

static volatile sig_atomic_t disturbed;
static void *volatile sink;

static void on_child(int number)
{
	disturbed = number;
}

static int descriptors(void)
{
	int count = 0;
	for (int fd = 0; fd < 64; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

KEPT static void inside(void)
{
	for (int i = 0; i < 50; i++)
		getppid();
	sink = malloc(10);
}

KEPT static void outside(void)
{
	for (int i = 0; i < 50; i++)
		getpgrp();
	free(sink);
	sink = malloc(20);
}

int main(void)
{
	int before = descriptors();
	signal(SIGCHLD, on_child);
	outside();
	errno = EDOM;
	int result = tracer_start();
	tracer_mark("first \x1b[31m\"part\"");
	disturbed |= errno != EDOM;
	inside();
	tracer_stop();
	outside();

	tracer_start();
	tracer_start();
	tracer_stop();
	tracer_mark("second");
	inside();
	tracer_stop();
	outside();

	printf("%d\n", result);
	return disturbed || waitpid(-1, NULL, __WALL | WNOHANG) != -1 || descriptors() != before;
}
