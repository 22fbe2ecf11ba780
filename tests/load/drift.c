/*
 * drift LIBRARY TICK_MS: holds the same amount of everything, and never the same things. Each tick
 * brings a new library, files, thread, process, heap block and stack, in the working directory.
 * Tick N makes the marks 2N, in the thread and through the library, and 2N + 1, in the process.
 * Each line of input is answered with the number of finished ticks.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "mark.h"

#define LIBRARIES_KEPT 20
#define FILES_PER_TICK 8
#define BLOCKS_KEPT 100
#define BUILD_ID_START "XXXXXXXX" /* mk/test-programs.mk puts it there. */

static char image[1 << 17];
static size_t image_size;
static void *libraries[LIBRARIES_KEPT], *blocks[BLOCKS_KEPT];

static void write_library(const char *path, long tick)
{
	static char copy[sizeof(image)];
	char digits[32];
	snprintf(digits, sizeof(digits), "%08ld", tick);
	memcpy(copy, image, image_size);
	for (char *at; (at = memmem(copy, image_size, BUILD_ID_START, 8));)
		memcpy(at, digits, 8);
	int fd = creat(path, 0700);
	MUST(write(fd, copy, image_size) == (ssize_t)image_size && !close(fd));
}

static void replace_library(long tick)
{
	char path[64];
	void **slot = &libraries[tick % LIBRARIES_KEPT];
	snprintf(path, sizeof(path), "./lib%ld.so", tick - LIBRARIES_KEPT);
	MUST(!*slot || (!dlclose(*slot) && !unlink(path)));
	snprintf(path, sizeof(path), "./lib%ld.so", tick);
	write_library(path, tick);
	MUST(*slot = dlopen(path, RTLD_NOW));
}

static void use_files(long tick)
{
	for (int i = 0; i < FILES_PER_TICK; i++) {
		char path[64];
		snprintf(path, sizeof(path), "file%ld.%d", tick, i);
		int fd = creat(path, 0600);
		MUST(write(fd, "", 1) == 1 && !close(fd) && !unlink(path));
	}
}

static KEPT void replace_block(long number)
{
	void **slot = &blocks[number / 2 % BLOCKS_KEPT];
	free(*slot);
	MUST(*slot = malloc(100 + (size_t)number % 1000));
	mark(number);
	NOT_A_TAIL_CALL();
}

static void *thread_main(void *arg)
{
	long tick = *(long *)arg;
	char name[32];
	snprintf(name, sizeof(name), "t%d", (int)tick);
	pthread_setname_np(pthread_self(), name);
	void (*enter)(void (*)(long), long) =
		dlsym(libraries[tick % LIBRARIES_KEPT], "enter_library");
	enter(replace_block, 2 * tick);
	return NULL;
}

static void run_tick(char *self, long tick)
{
	pthread_t thread;
	pid_t child;
	char number[32];
	replace_library(tick);
	use_files(tick);
	MUST(!pthread_create(&thread, NULL, thread_main, &tick) && !pthread_join(thread, NULL));
	snprintf(number, sizeof(number), "%ld", 2 * tick + 1);
	MUST(!posix_spawn(&child, self, NULL, NULL, (char *[]){ self, number, NULL }, environ));
	MUST(waitpid(child, NULL, 0) == child);
}

int main(int argc, char **argv)
{
	if (argc == 2) {
		replace_block(strtol(argv[1], NULL, 10));
		return 0;
	}
	FILE *library = fopen(argv[1], "re");
	MUST(library && (image_size = fread(image, 1, sizeof(image), library)) && feof(library));
	printf("%d\n", getpid());
	fflush(stdout);
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	for (long tick = 0;; run_tick(argv[0], tick++)) {
		char line[64];
		if (!poll(&input, 1, (int)strtol(argv[2], NULL, 10)))
			continue;
		if (read(STDIN_FILENO, line, sizeof(line)) <= 0)
			return 0;
		printf("%ld\n", tick);
		fflush(stdout);
	}
}
