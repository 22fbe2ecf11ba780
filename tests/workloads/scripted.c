/*
 * scripted STEP...: does what its words say, in order, for the tests in the QEMU guest.
 *
 *   stop        stops itself, until SIGCONT
 *   cpu=N       moves to that CPU
 *   calls=N     calls getppid() N times
 *   burn=MS     uses that much CPU time in burn()
 *   sort=N      sorts N numbers
 *   thread      goes on in a new thread; fork, in a new process
 *   secret      makes itself non-dumpable
 *   log=NAME    from here on, appends what the stand-in PT unit accepts on CPU n to NAME.n
 *   offer=N     offers it N random bytes, once; inside=N does so from emit_inside()
 *   emit=N      offers random bytes until it has accepted N
 *   replay=FILE offers it the file
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "stack_burn.h"

#define PIECE_SIZE 1000 /* No divisor of a buffer's size, so pieces straddle its end. */

static const char *log_name = "fed";

static void require(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

#ifdef __x86_64__
/* The unit's filters go by the address of the syscall instruction. */
#define DEFINE_EMITTER(name)                                          \
	KEPT static long name(long fd, const void *data, size_t size) \
	{                                                             \
		long result = SYS_write;                              \
		asm volatile("syscall"                                \
			     : "+a"(result)                           \
			     : "D"(fd), "S"(data), "d"(size)          \
			     : "rcx", "r11", "memory");               \
		return result;                                        \
	}
DEFINE_EMITTER(emit_inside)
DEFINE_EMITTER(emit_outside)
#else
#define emit_inside write
#define emit_outside write
#endif

static void feed(const char *source, size_t size, bool inside, bool insist)
{
	char path[256], piece[PIECE_SIZE];
	snprintf(path, sizeof(path), "%s.%d", log_name, sched_getcpu());
	int log = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
	int unit = open("/dev/pt_standin", O_WRONLY), input = open(source, O_RDONLY);
	require(log >= 0 && unit >= 0 && input >= 0, "open");
	for (long got; size && (got = read(input, piece, MIN(size, sizeof(piece)))) > 0;) {
		long accepted = (inside ? emit_inside : emit_outside)(unit, piece, got);
		require(accepted >= 0 && write(log, piece, accepted) == accepted, "write");
		size -= insist ? accepted : got;
		if (insist && accepted < got)
			usleep(1000);
	}
	close(log);
	close(unit);
	close(input);
}

KEPT static void burn(long milliseconds)
{
	FOR_MS(milliseconds)
	spin(100000);
}

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void sort(long count)
{
	int *numbers = calloc(count, sizeof(*numbers));
	for (long i = 0; i < count; i++)
		numbers[i] = rand();
	qsort(numbers, count, sizeof(*numbers), compare);
	free(numbers);
}

static void move_to(long cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	require(!sched_setaffinity(0, sizeof(set), &set), "move to the CPU");
}

static void step(const char *name, const char *text)
{
	long number = atol(text);
	if (!strcmp(name, "stop"))
		raise(SIGSTOP);
	else if (!strcmp(name, "cpu"))
		move_to(number);
	else if (!strcmp(name, "calls"))
		while (number--)
			syscall(SYS_getppid);
	else if (!strcmp(name, "burn"))
		burn(number);
	else if (!strcmp(name, "sort"))
		sort(number);
	else if (!strcmp(name, "secret"))
		prctl(PR_SET_DUMPABLE, 0);
	else if (!strcmp(name, "log"))
		log_name = text;
	else if (!strcmp(name, "replay"))
		feed(text, -1, false, false);
	else if (!strcmp(name, "offer") || !strcmp(name, "inside") || !strcmp(name, "emit"))
		feed("/dev/urandom", number, *name == 'i', *name == 'e');
	else
		require(false, name);
}

static void *run(void *words)
{
	for (char **word = words; *word; word++) {
		pthread_t thread;
		int status = 0;
		if (!strcmp(*word, "thread")) {
			require(!pthread_create(&thread, NULL, run, word + 1), "thread");
			pthread_join(thread, NULL);
			break;
		}
		if (strcmp(*word, "fork") != 0) {
			char *text = *word, *name = strsep(&text, "=");
			step(name, text ?: "");
		} else if (fork()) {
			require(wait(&status) > 0 && !status, "fork");
			break;
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	(void)argc;
	run(argv + 1);
	return 0;
}
