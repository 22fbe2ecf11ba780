/*
 * Says "ready", then obeys one line at a time, on one CPU, and answers each with a number.
 *   chat N  takes N turns with a new thread. In each, both make a writev() of three bytes, and this
 *           one an fchdir() that fails. Answers with that thread's switches, as the kernel counts.
 *   poll N  makes N calls of ppoll() that return at once.
 *   name N  makes N calls of getppid() while it is named "first", then N of getuid() as "second".
 */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

static int sockets[2];
static long turns;

static void say(int socket)
{
	if (writev(socket, &(struct iovec){ "abc", 3 }, 1) != 3)
		abort();
}

static void hear(int socket)
{
	char bytes[3];
	if (read(socket, bytes, sizeof(bytes)) != sizeof(bytes))
		abort();
}

static void *partner_main(void *switches)
{
	for (long i = 0; i < turns; i++) {
		hear(sockets[1]);
		say(sockets[1]);
	}
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	*(long *)switches = usage.ru_nvcsw + usage.ru_nivcsw;
	return NULL;
}

static long chat(void)
{
	long switches;
	pthread_t partner;
	if (pthread_create(&partner, NULL, partner_main, &switches))
		abort();
	for (long i = 0; i < turns; i++) {
		say(sockets[0]);
		hear(sockets[0]);
		if (!fchdir(-1))
			abort();
	}
	pthread_join(partner, NULL);
	return switches;
}

static long poll_often(void)
{
	for (long i = 0; i < turns; i++)
		ppoll(&(struct pollfd){ .fd = sockets[0], .events = POLLOUT }, 1, NULL, NULL);
	return turns;
}

static long call_under_two_names(void)
{
	prctl(PR_SET_NAME, "first");
	for (long i = 0; i < turns; i++)
		getppid();
	prctl(PR_SET_NAME, "second");
	for (long i = 0; i < turns; i++)
		getuid();
	return turns;
}

int main(void)
{
	cpu_set_t here;
	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	if (sched_setaffinity(0, sizeof(here), &here) ||
	    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets))
		return 1;
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	for (char word[16]; scanf("%15s %ld", word, &turns) == 2;)
		printf("%ld\n", !strcmp(word, "chat")	? chat()
				: !strcmp(word, "poll") ? poll_often()
							: call_under_two_names());
	return 0;
}
