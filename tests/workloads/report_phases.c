/* report_phases CPU_MS NAPS CALLS: burns CPU time, sleeps 5 ms so often, then calls getppid(). */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define NAP_US 5000

static volatile unsigned long sink;

static KEEP void burn(void)
{
	for (unsigned long i = 0; i < 200000; i++)
		sink = sink * 31 + i;
}

static KEEP void nap(void)
{
	usleep(NAP_US);
	sink++;
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;
	/* With a fourth argument it goes on until it is killed. */
	for (;;) {
		clock_t end = clock() + strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000);
		while (clock() < end)
			burn();
		for (long i = strtol(argv[2], NULL, 10); i > 0; i--)
			nap();
		for (long i = strtol(argv[3], NULL, 10); i > 0; i--)
			getppid();
		if (argc == 4)
			return 0;
	}
}
