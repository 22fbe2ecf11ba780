/* Spends its time in main > outer > inner, with no frame pointers to show the way. */
#include <time.h>

static volatile unsigned long sink;

static __attribute__((noinline)) void inner(void)
{
	for (int i = 0; i < 1000000; i++)
		sink += i;
}

static __attribute__((noinline)) void outer(void)
{
	while (clock() < CLOCKS_PER_SEC / 8)
		inner();
	sink = 0;
}

int main(void)
{
	outer();
	return 0;
}
