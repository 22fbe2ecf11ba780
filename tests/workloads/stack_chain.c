/*
 * stack_chain MS [wait]: main calls outer, which calls LEAF through an inlined function. Tests
 * build it in many ways. With "wait" it says "ready" and reads a line first, and says "done" at the
 * end.
 */
#include <stdio.h>
#include <stdlib.h>

#include "stack_burn.h"

#ifndef LEAF
#define LEAF leaf
#endif

KEPT static void LEAF(void)
{
	spin(300000); /* The line in leaf. */
}

static inline __attribute__((always_inline)) void inlined(void)
{
	LEAF(); /* The line in inlined. */
	NOT_A_TAIL_CALL();
}

KEPT void outer(long ms)
{
	FOR_MS(ms)
	{
		inlined(); /* The line in outer. */
	}
}

int main(int argc, char **argv)
{
	if (argc > 2) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	outer(argc > 1 ? atol(argv[1]) : 0);
	if (argc > 2)
		puts("done");
	return 0;
}
