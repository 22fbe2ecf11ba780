/* The benchmark's loop: blocks of mixed sizes, ten calls deep. Prints nanoseconds for each. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "handshake.h"
#include "stack_burn.h"

#define LIVE 1024

static void *blocks[LIVE];

KEPT static void descend(int depth, uint32_t random)
{
	void **slot = &blocks[random % LIVE];
	if (depth) {
		descend(depth - 1, random);
	} else {
		free(*slot);
		*slot = malloc(16 + (random >> 10) % 512);
	}
	NOT_A_TAIL_CALL();
}

static double seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Usage: heap_churn COUNT [wait] */
int main(int argc, char **argv)
{
	long count = atol(argv[1]);
	uint64_t state = 1;
	if (argc > 2)
		handshake("ready");
	double start = seconds();
	for (long i = 0; i < count; i++) {
		state = state * 6364136223846793005ULL + 1;
		descend(10, (uint32_t)(state >> 32));
	}
	printf("%.1f ns\n", (seconds() - start) * 1e9 / (double)count);
	return 0;
}
