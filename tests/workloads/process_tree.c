/*
 * A server with workers that are there before the recording. It answers each line of its input:
 *   grow N   starts N workers, each with a worker of its own
 *   hide     starts one that is not dumpable
 *   spawn    keeps starting three generations of workers, until the next line
 *   work N   has every worker call getppid() N times, and answers with the number of workers
 */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPAWN_LIMIT 150

static struct {
	atomic_int started, ready, done, calls;
} * shared;
static int orders[2], finish[2];

static _Noreturn void worker_run(int depth, int dumpable)
{
	close(orders[1]);
	close(finish[1]);
	prctl(PR_SET_DUMPABLE, dumpable);
	while (--depth && !fork())
		;
	shared->ready++;
	char byte;
	if (read(orders[0], &byte, 1) == 1)
		for (int i = 0; i < shared->calls; i++)
			syscall(SYS_getppid);
	shared->done++;
	_exit(read(finish[0], &byte, 1) < 0);
}

/* A line of descent with `depth` workers. */
static void workers_start(int depth, int dumpable)
{
	shared->started += depth;
	if (!fork())
		worker_run(depth, dumpable);
}

static void await(atomic_int *counter)
{
	while (*counter < shared->started)
		usleep(1000);
}

int main(void)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED || pipe(orders) || pipe(finish))
		return 1;
	setvbuf(stdout, NULL, _IOLBF, 0);
	setvbuf(stdin, NULL, _IONBF, 0);
	for (char line[64]; fgets(line, sizeof(line), stdin);) {
		int number = (int)strtol(line + strcspn(line, " "), NULL, 10);
		for (int i = 0; *line == 'g' && i < number; i++)
			workers_start(2, 1);
		if (*line == 'h')
			workers_start(1, 0);
		await(&shared->ready);
		if (*line == 'w') {
			shared->calls = number;
			for (int i = 0; i < shared->started; i++)
				if (write(orders[1], "", 1) < 0)
					return 1;
			await(&shared->done);
		}
		printf("%d\n", shared->started);
		struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
		for (int i = 0; *line == 's' && i < SPAWN_LIMIT && !poll(&input, 1, 2); i++)
			workers_start(3, 1);
	}
	return 0;
}
