/* What the kept traces are of. tests/e2e/test_compat.py expects the counts that are written here.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../workloads/handshake.h"

#define KEPT __attribute__((noinline, used)) static
#define PAGE 4096
#define ARENA ((char *)0x20000000)

static volatile long watched, table[512];
static void *volatile block;

KEPT void burn(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
		for (int i = 0; i < 1000000; i++)
			table[i % 512] += i;
}

/* An emulator takes interrupts only after a branch or a long run, so this is one long run. */
KEPT void stir(void)
{
	for (int i = 0; i < 20000; i++)
		__asm__ volatile(".rept 3000; incq %0; .endr" : "+m"(table[0]));
}

KEPT void ask(void)
{
	for (int i = 0; i < 100; i++)
		getppid();
	for (int i = 0; i < 7; i++)
		watched = chdir("/no/such/folder");
}

KEPT void nap(void)
{
	for (int i = 0; i < 20; i++)
		usleep(20000);
}

KEPT void touch(void)
{
	volatile char *pages = mmap(ARENA, 64L * PAGE, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	for (long i = 0; i < 64; i++)
		pages[i * PAGE] = 1;
	mprotect(ARENA, PAGE, PROT_READ);
	munmap(ARENA, 64L * PAGE);
}

KEPT void leak(void)
{
	for (int i = 0; i < 30; i++)
		block = malloc(1000);
	for (int i = 0; i < 50; i++)
		free(block = malloc(200));
}

KEPT long twice(long n)
{
	watched = n;
	return 2 * n;
}

KEPT void count(void)
{
	for (long i = 1; i <= 25; i++)
		twice(i);
}

/* The first calls are to age out of a ring. */
KEPT void age(void)
{
	handshake("ready");
	for (unsigned i = 0; i < 60000; i++)
		close(-1 - (int)(i * 2654435761u >> 1));
	ask();
	handshake("done");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} acts[] = { { "burn", burn }, { "ask", ask },	   { "nap", nap }, { "touch", touch },
		     { "leak", leak }, { "count", count }, { "age", age }, { "stir", stir } };
	for (size_t i = 0; argc > 1 && i < sizeof(acts) / sizeof(*acts); i++)
		if (!strcmp(argv[1], acts[i].name))
			acts[i].run();
	return 0;
}
