/*
 * moved_text all|one: moves all of its text, or one page, onto anonymous memory at the same
 * address, as loaders for huge pages do, and then burns there.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE 4096

extern char text_start[] __asm__("_init"), etext[];

__attribute__((noinline, aligned(PAGE))) static void moved_leaf(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

__attribute__((noinline)) static void moved_outer(void)
{
	while (clock() < CLOCKS_PER_SEC / 5)
		moved_leaf();
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	uintptr_t start = (uintptr_t)moved_leaf, end = start + PAGE;
	if (!strcmp(argv[1], "all")) {
		start = (uintptr_t)text_start & -PAGE;
		end = ((uintptr_t)etext + PAGE - 1) & -PAGE;
	}
	size_t size = end - start;
	void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED)
		return 1;
	memcpy(copy, (void *)start, size);
	/* mremap() is not announced to a profiler, but the change of rights after it is. */
	if (mprotect(copy, size, PROT_READ | PROT_WRITE | PROT_EXEC) ||
	    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED ||
	    mprotect((void *)start, size, PROT_READ | PROT_EXEC))
		return 1;
	moved_outer();
	return 0;
}
