/*
 * A target that does what each line of its input says, and answers each with one line:
 *   calls N     makes N failing calls of copy_file_range, and answers with the count so far. The
 *               second argument is that count; the later ones are random, so as not to compress.
 *   thread      goes on in a new thread, and answers with its id
 *   hide        stops being dumpable
 *   child       starts a child that lasts as long as this process, and answers with its pid
 *   exec PATH   runs PATH, which answers the next line
 *   ids         answers with its pid and effective uid
 *   crash       dies of SIGKILL
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long calls;

static pid_t start_child(void)
{
	pid_t child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
	}
	return child;
}

static void *serve(void *is_new_thread)
{
	if (is_new_thread)
		printf("%d\n", gettid());
	for (char line[4096]; fgets(line, sizeof(line), stdin);) {
		line[strcspn(line, "\n")] = 0;
		pthread_t thread;
		if (!strncmp(line, "calls ", 6)) {
			for (long n = strtol(line + 6, NULL, 10); n > 0; n--)
				syscall(SYS_copy_file_range, -1, ++calls, random(), random(),
					random(), random());
			printf("%ld\n", calls);
		} else if (!strcmp(line, "thread")) {
			pthread_create(&thread, NULL, serve, "");
			pthread_join(thread, NULL);
		} else if (!strcmp(line, "hide")) {
			printf("%d\n", prctl(PR_SET_DUMPABLE, 0));
		} else if (!strcmp(line, "child")) {
			printf("%d\n", start_child());
		} else if (!strncmp(line, "exec ", 5)) {
			puts("leaving");
			execl(line + 5, line + 5, NULL);
		} else if (!strcmp(line, "crash")) {
			raise(SIGKILL);
		} else {
			printf("%d %u\n", getpid(), geteuid());
		}
	}
	return NULL;
}

int main(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	/* A line that is read ahead would be lost at an exec. */
	setvbuf(stdin, NULL, _IONBF, 0);
	serve(NULL);
	return 0;
}
