/*
 * Allocates by every C function, in threads that free each other's blocks, and prints its own
 * account: a line for each function with its name, blocks, bytes, live blocks and live bytes.
 * Usage: heap_ledger ROUNDS [wait]. With "wait" it says "ready", and starts and ends on a line.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "handshake.h"
#include "stack_burn.h"

#define THREADS 8
#define KEEP_EVERY 10

#define SITES(X)                                            \
	X(by_malloc, block = malloc(size))                  \
	X(by_calloc, block = calloc(size / 8, 8))           \
	X(by_realloc, block = realloc(nothing, size))       \
	X(by_memalign, block = memalign(64, size))          \
	X(by_aligned_alloc, block = aligned_alloc(8, size)) \
	X(by_posix_memalign, if (posix_memalign(&block, 32, size)) abort())

static void *volatile nothing;
static void *volatile sink;

#define AS_FUNCTION(name, statement)        \
	KEPT static void *name(size_t size) \
	{                                   \
		void *block;                \
		statement;                  \
		sink = block;               \
		return block;               \
	}
SITES(AS_FUNCTION)
AS_FUNCTION(by_growing, block = realloc(by_malloc(8), size))

#define AS_ROW(name, statement) { #name, name, 0, 0, 0, 0 },
static struct site {
	const char *name;
	void *(*allocate)(size_t size);
	_Atomic uint64_t allocs, bytes, live_allocs, live_bytes;
} sites[] = { SITES(AS_ROW) AS_ROW(by_growing, ) };

#define SITE_COUNT (sizeof(sites) / sizeof(sites[0]))

static pthread_barrier_t barrier;
static void *handed[THREADS][SITE_COUNT];
static long rounds;

static void *work(void *arg)
{
	size_t self = (size_t)arg;
	for (long round = 0; round < rounds; round++) {
		for (size_t i = 0; i < SITE_COUNT; i++) {
			size_t size = 8 * (1 + (self * 31 + (size_t)round * 7 + i) % 200);
			void *block = sites[i].allocate(size);
			int kept = round % KEEP_EVERY == 0;
			sites[i].allocs++;
			sites[i].bytes += size;
			sites[i].live_allocs += (uint64_t)kept;
			sites[i].live_bytes += kept ? size : 0;
			if (!kept)
				free(__atomic_exchange_n(
					&handed[(self + (size_t)round) % THREADS][i], block,
					__ATOMIC_ACQ_REL));
		}
	}
	pthread_barrier_wait(&barrier);
	for (size_t i = 0; i < SITE_COUNT; i++)
		free(handed[self][i]);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	rounds = atol(argv[1]);
	if (argc > 2)
		handshake("ready");
	pthread_barrier_init(&barrier, NULL, THREADS);
	for (size_t i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, (void *)i);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	/* The first of the two steps of by_growing. */
	sites[0].allocs += sites[SITE_COUNT - 1].allocs;
	sites[0].bytes += 8 * sites[SITE_COUNT - 1].allocs;
	for (struct site *site = sites; site < sites + SITE_COUNT; site++)
		printf("%s %lu %lu %lu %lu\n", site->name, site->allocs, site->bytes,
		       site->live_allocs, site->live_bytes);
	if (argc > 2)
		handshake("done");
	return 0;
}
