/* A program whose whole run, and whole file, fit in a seed. It has no libc. */
static volatile long total, table[4];

__attribute__((noinline)) static void add(long n)
{
	total += table[n % 4] += n;
}

__attribute__((noinline)) static void descend(long depth)
{
	if (depth)
		descend(depth - 1);
	add(depth);
}

static void (*volatile const steps[])(long) = { add, descend };

void begin(void);
void begin(void)
{
	for (long i = 0; i < 6; i++)
		steps[i % 2](i);
	__asm__ volatile("mov $39, %%eax; syscall" : : : "rax", "rcx", "r11");
	add(1);
	__asm__ volatile("syscall" : : "a"(231), "D"(0));
}
