/*
 * growth_mix serve|fork|compute COUNT: work whose trace grows in proportion to COUNT.
 *
 * serve: 16 pairs of threads exchange so many requests in all. Each goes down one of 256 paths of
 * calls, and computes, takes a lock, replaces a block of a cache, reads a file or maps memory.
 * fork: so many short processes, four at a time, serve a few requests each; some then exec.
 * compute: one thread serves them without waiting for anything.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer_preload.h"

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif
#define PAIRS 16
#define CACHE_SLOTS 4096
#define FILE_COUNT 64
#define PAGE 4096UL

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *cache[CACHE_SLOTS];
static unsigned long table[1 << 16];
static __thread unsigned long seed = 1;
static long requests_of_a_pair;
volatile unsigned long generation; /* For --watch. */

static unsigned long random_next(void)
{
	seed = seed * 6364136223846793005UL + 1442695040888963407UL;
	return seed >> 33;
}

static KEEP void cache_replace(void)
{
	size_t size = 16 + random_next() % (16UL << random_next() % 8);
	char *block = memset(malloc(size), 1, size), **slot = &cache[random_next() % CACHE_SLOTS];
	pthread_mutex_lock(&lock);
	char *old = *slot;
	*slot = block;
	pthread_mutex_unlock(&lock);
	free(old);
}

static KEEP void table_sum(void)
{
	for (unsigned long i = random_next() % 2000; i; i--)
		seed += table[random_next() % (sizeof(table) / sizeof(table[0]))]++;
}

static KEEP void file_read(void)
{
	char path[64], text[64];
	unsigned long which = random_next() % FILE_COUNT;
	snprintf(path, sizeof(path), which % 2 ? "/dev/zero" : "/nonexistent/%lu", which);
	int fd = open(path, O_RDONLY);
	if (fd >= 0 && (read(fd, text, 1 + which % sizeof(text)) < 0 || close(fd)))
		abort();
}

static KEEP void traced_touch(char *pages, size_t size)
{
	for (size_t at = 0; at < size; at += PAGE)
		pages[at] = 1;
}

static KEEP void traced_map(void)
{
	size_t size = PAGE << random_next() % 3;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	traced_touch(pages, size);
	munmap(pages, size);
	generation++;
}

static KEEP void request_answer(void)
{
	table_sum();
	cache_replace();
	if (random_next() % 2)
		file_read();
	if (random_next() % 16 == 0)
		traced_map();
	if (random_next() % 256 == 0)
		tracer_mark("a rare request");
}

static void request_route(int depth);

#define ROUTE(name)                       \
	static KEEP void name(int depth)  \
	{                                 \
		request_route(depth - 1); \
		seed++;                   \
	}
ROUTE(route_get)
ROUTE(route_put)
ROUTE(route_list)
ROUTE(route_scan)

static void request_route(int depth)
{
	static void (*const routes[])(int) = { route_get, route_put, route_list, route_scan };
	if (depth)
		routes[random_next() % 4](depth);
	else
		request_answer();
}

static void *server_main(void *arg)
{
	int fd = (int)(long)arg;
	char message[64];
	seed = (unsigned long)fd;
	for (ssize_t size; (size = read(fd, message, sizeof(message))) > 0;) {
		request_route(4);
		if (write(fd, message, (size_t)size) != size)
			abort();
	}
	return NULL;
}

static void *client_main(void *arg)
{
	int fd = (int)(long)arg;
	char message[64] = "request";
	for (long i = 0; i < requests_of_a_pair; i++)
		if (write(fd, message, 8 + random_next() % 56) < 0 ||
		    read(fd, message, sizeof(message)) <= 0)
			abort();
	shutdown(fd, SHUT_RDWR);
	return NULL;
}

static void serve(long count)
{
	pthread_t threads[2 * PAIRS];
	requests_of_a_pair = count / PAIRS;
	for (int i = 0; i < 2 * PAIRS; i += 2) {
		int ends[2];
		if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ||
		    pthread_create(&threads[i], NULL, server_main, (void *)(long)ends[0]) ||
		    pthread_create(&threads[i + 1], NULL, client_main, (void *)(long)ends[1]))
			abort();
	}
	for (int i = 0; i < 2 * PAIRS; i++)
		pthread_join(threads[i], NULL);
}

static void compute(long count)
{
	while (count--)
		request_route(4);
}

static void fork_many(long count)
{
	for (long i = 0; i < count; i++) {
		if (i >= 4)
			wait(NULL);
		if (fork())
			continue;
		seed = (unsigned long)i;
		compute(2);
		if (i % 16 == 0)
			execl("/bin/true", "true", NULL);
		_exit(0);
	}
	while (wait(NULL) > 0)
		;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	(*argv[1] == 's'   ? serve
	 : *argv[1] == 'f' ? fork_many
			   : compute)(strtol(argv[2], NULL, 10));
	return 0;
}
