/*
 * memory_habits HABIT: after a line of input, serves 200 requests a second in one of the ways that
 * make memory grow. With "parts", it adds known amounts to each part of its RSS instead.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "handshake.h"

#define KIB 1024UL
#define MIB (1024 * KIB)
#define BLOCK (64 * KIB)
#define CACHE_SLOTS 250
#define KEPT __attribute__((noinline))

static void *volatile last;

static inline __attribute__((always_inline)) void *filled(void *memory, size_t size)
{
	if (!memory || memory == MAP_FAILED)
		abort();
	return last = memset(memory, 1, size);
}

KEPT static void session_open(void)
{
	filled(malloc(BLOCK), BLOCK);
}

KEPT static void cache_store(size_t request)
{
	static void *slots[CACHE_SLOTS];
	free(slots[request % CACHE_SLOTS]);
	slots[request % CACHE_SLOTS] = filled(malloc(BLOCK), BLOCK);
}

/* Each leaves a few bytes and a hole, which is too small for all that follow. */
KEPT static void fragment(size_t request)
{
	static void *previous;
	size_t size = BLOCK + 32 * request;
	void *block = filled(malloc(size), size);
	if (previous)
		last = realloc(previous, 16);
	previous = block;
}

KEPT static void region_map(size_t size, int flags)
{
	filled(mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0), size);
}

/* It touches more new pages than any leak here does, and keeps none. */
KEPT static void reply_render(void)
{
	munmap(filled(mmap(NULL, 2 * BLOCK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			   0),
		      2 * BLOCK),
	       2 * BLOCK);
}

static void serve(const char *habit)
{
	struct timespec due;
	clock_gettime(CLOCK_MONOTONIC, &due);
	for (size_t request = 0; request < 200 * 60; request++) {
		if (!strcmp(habit, "leak"))
			session_open();
		else if (!strcmp(habit, "cache"))
			cache_store(request);
		else if (!strcmp(habit, "fragments"))
			fragment(request);
		else if (!strcmp(habit, "mappings"))
			region_map(BLOCK, MAP_PRIVATE);
		reply_render();
		due.tv_nsec += 5000000;
		due.tv_sec += due.tv_nsec / 1000000000;
		due.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	}
}

KEPT static void stack_fill(void)
{
	char frame[3 * MIB];
	explicit_bzero(frame, sizeof(frame));
}

/* 3 MiB of stack, and in its own arena 10 MiB of live blocks between 10 MiB of freed ones. */
static void *worker_run(void *barrier)
{
	static void *blocks[20 * MIB / BLOCK];
	stack_fill();
	for (size_t i = 0; i < 20 * MIB / BLOCK; i++)
		blocks[i] = filled(malloc(BLOCK), BLOCK);
	for (size_t i = 0; i < 20 * MIB / BLOCK; i += 2)
		free(blocks[i]);
	pthread_barrier_wait(barrier);
	pause();
	return NULL;
}

static void parts_fill(void)
{
	static pthread_barrier_t barrier;
	pthread_barrier_init(&barrier, NULL, 2);
	region_map(7 * MIB, MAP_PRIVATE);
	region_map(5 * MIB, MAP_SHARED);
	filled(malloc(6 * MIB), 6 * MIB);
	/* Without this, an older kernel would merge the stack with the block. */
	region_map(4 * KIB, MAP_SHARED);
	pthread_t thread;
	if (pthread_create(&thread, NULL, worker_run, &barrier))
		abort();
	pthread_barrier_wait(&barrier);
}

int main(int argc, char **argv)
{
	if (argc != 2 || !handshake("ready"))
		return EXIT_FAILURE;
	if (strcmp(argv[1], "parts") != 0)
		serve(argv[1]);
	else
		parts_fill();
	handshake("done");
	return EXIT_SUCCESS;
}
