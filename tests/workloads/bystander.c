/* Prints the nanoseconds that a syscall, a context switch and a page fault take, on one CPU. */
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	CALLS = 50000,
	ROUND_TRIPS = 4000,
	PAGES = 8000,
	PAGE = 4096
};

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double time_syscall(void)
{
	double start = now();
	for (int i = 0; i < CALLS; i++)
		syscall(SYS_getppid);
	return (now() - start) / CALLS;
}

/* Each switch comes with a write, a read and a wake-up. */
static double time_switch(void)
{
	int there[2], back[2];
	char byte = 0;
	if (pipe(there) || pipe(back))
		return -1;
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			continue;
		_exit(0);
	}
	double start = now();
	for (int i = 0; i < ROUND_TRIPS; i++)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			return -1;
	return (now() - start) / ROUND_TRIPS / 2;
}

static double time_fault(void)
{
	size_t size = (size_t)PAGES * PAGE;
	char *memory = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return -1;
	madvise(memory, size, MADV_NOHUGEPAGE);
	double start = now();
	for (size_t offset = 0; offset < size; offset += PAGE)
		(void)*(volatile char *)(memory + offset);
	return (now() - start) / PAGES;
}

int main(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	double call = time_syscall(), change = time_switch(), fault = time_fault();
	printf("%.1f %.1f %.1f\n", call, change, fault);
	return call < 0 || change < 0 || fault < 0;
}
