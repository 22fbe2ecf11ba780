/*
 * A static program that allocates far too often for traps. Usage: heap_busy HABIT [ROUNDS]
 * It serves until its input has a line, or for so many rounds, and then prints how many those were
 * and the CPU time that they took.
 *
 *	steady	replaces the entries of a cache
 *	leak	also loses a block in each round
 *	maps	as steady, while a mapping of its own grows
 */
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "handshake.h"
#include "stack_burn.h"

#define CACHE_SIZE 200000
#define ENTRIES_PER_ROUND 8
#define SCRATCHES_PER_ROUND 7
#define ROUNDS_PER_PAGE 64
#define MAPPING_SIZE (4UL << 30)

static void *cache[CACHE_SIZE];
static void *volatile last;
static uint64_t state = 1;

static uint32_t draw(void)
{
	state = state * 6364136223846793005ULL + 1;
	return (uint32_t)(state >> 33);
}

KEPT static void cache_put(size_t slot)
{
	void *old = cache[slot];
	cache[slot] = memset(malloc(200), (int)slot, 200);
	free(old);
	NOT_A_TAIL_CALL();
}

KEPT static void render(void)
{
	last = malloc(1000);
	for (uint32_t work = draw() % 600; work; work--)
		draw();
	free(last);
	NOT_A_TAIL_CALL();
}

KEPT static void open_session(void)
{
	last = memset(malloc(72), 1, 72);
	NOT_A_TAIL_CALL();
}

static int told_to_stop(void)
{
	return poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0);
}

int main(int argc, char **argv)
{
	int leaks = !strcmp(argv[1], "leak"), maps = !strcmp(argv[1], "maps");
	long limit = argc > 2 ? atol(argv[2]) : 0, round = 0;
	char *mapping = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	for (size_t slot = 0; slot < CACHE_SIZE; slot++)
		cache_put(slot);
	handshake("ready");
	clock_t start = clock();
	for (; limit ? round < limit : round % 1024 || !told_to_stop(); round++) {
		for (int i = 0; i < ENTRIES_PER_ROUND; i++)
			cache_put(draw() % CACHE_SIZE);
		for (volatile int i = 0; i < SCRATCHES_PER_ROUND; i++)
			render();
		if (leaks)
			open_session();
		if (maps)
			mapping[(size_t)round / ROUNDS_PER_PAGE * 4096 % MAPPING_SIZE] = 1;
	}
	printf("%ld %f\n", round, (double)(clock() - start) / CLOCKS_PER_SEC);
	fflush(stdout);
	return 0;
}
