/* Memory-bound loops over known data, chosen by name. Each runs for a fixed amount of CPU time. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "handshake.h"
#include "stack_burn.h"

#define WORDS (1 << 22)

volatile uint64_t read_only[WORDS], write_only[WORDS], untouched[WORDS];
volatile struct {
	_Alignas(64) uint64_t first;
	uint64_t second;
} neighbours;
volatile uint64_t counter;
volatile struct {
	_Alignas(8) uint32_t low;
	uint32_t high;
	uint64_t wide;
} record;

#define FOR_A_WHILE(i) \
	FOR_MS(200)    \
	for (uint64_t i = 0; i < 100000; i++)

static inline uint64_t scatter(uint64_t i)
{
	return i * 0x9e3779b1 % WORDS;
}

KEPT static void reader(volatile uint64_t *words)
{
	FOR_A_WHILE(i)
	(void)words[scatter(i)];
}

KEPT static void writer(volatile uint64_t *words)
{
	FOR_A_WHILE(i)
	words[scatter(i)] = i;
}

KEPT static void *allocate_hot(void)
{
	return memset(malloc(8 * WORDS + 1), 1, 8 * WORDS);
}

KEPT static void *allocate_cold(void)
{
	void *volatile block = malloc(8 * WORDS + 1);
	return block;
}

/* The load overwrites the register that held its address. */
KEPT static void chase(void)
{
	static void *ring = &ring;
	void *at = ring;
	FOR_A_WHILE(i)
	__asm__ volatile(".rept 16\n mov (%0), %0\n .endr" : "+r"(at));
}

static void *bump(void *word)
{
	FOR_A_WHILE(i)
	__atomic_fetch_add((uint64_t *)word, 1, __ATOMIC_RELAXED);
	return NULL;
}

KEPT static void *count_up(void *from)
{
	/* One instruction must make all the writes, and gcc 14 would use two. */
#pragma GCC unroll 1
	for (uint64_t i = 0; i < 100; i++)
		counter = (uintptr_t)from + i;
	return NULL;
}

KEPT static void *allocate_small(void)
{
	void *volatile block = malloc(8);
	return block;
}

static void counted(void)
{
	volatile uint64_t *word = allocate_small();
	for (uint64_t i = 0; i < 100; i++) {
		*word = i;
		counter = *word + *word + *word;
	}
	free((void *)word);
}

static void watched(void)
{
	pthread_t thread;
	count_up((void *)1);
	pthread_create(&thread, NULL, count_up, (void *)1001);
	pthread_join(thread, NULL);
	record.high = 7;
	record.wide = 8;
	(void)counter;
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	pthread_t thread;
	if (argc > 2) {
		printf("%p", (void *)&counter);
		handshake("");
	}
	if (!strcmp(name, "arrays")) {
		reader(read_only);
		writer(write_only);
	} else if (!strcmp(name, "heap")) {
		untouched[0] = (uintptr_t)allocate_cold();
		reader(allocate_hot());
	} else if (!strcmp(name, "chase")) {
		chase();
	} else if (!strcmp(name, "sharing")) {
		pthread_create(&thread, NULL, bump, (void *)&neighbours.first);
		bump((void *)&neighbours.second);
		pthread_join(thread, NULL);
	} else if (!strcmp(name, "counted")) {
		counted();
	} else if (!strcmp(name, "watched")) {
		watched();
	}
	if (argc > 2)
		handshake("done");
	return 0;
}
