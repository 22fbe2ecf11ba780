/* Calls without a break, so that most samples fall into a prologue, an epilogue or a leaf. */
#include <time.h>

static volatile long sum;

__attribute__((noipa)) static void fourth(void)
{
	sum++;
}

__attribute__((noipa)) static void third(void)
{
	volatile long locals[40]; /* They lie above the saved frame pointer. */
	fourth();
	locals[0] = sum;
	sum += locals[0] & 1;
}

__attribute__((noipa)) static void second(void)
{
	third();
	sum++;
}

__attribute__((noipa)) static void first(void)
{
	for (int i = 0; i < 10000; i++)
		second();
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 2)
		first();
	return 0;
}
