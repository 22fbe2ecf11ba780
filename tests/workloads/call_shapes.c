/* Every way into and out of a function. Each case prints a result that a probe must not change. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "stack_burn.h"

static const char *argument;

/* Optimised, its first instruction would change an argument, and it could not be patched. */
#pragma GCC push_options
#pragma GCC optimize("O0")
KEPT long leaf_add(long a, long b, long c, long d, long e, long f)
{
	return a + b + c + d + e + f;
}
#pragma GCC pop_options

KEPT long outer_sum(long n)
{
	return leaf_add(n, -2, 3, 4, 5, 6) * leaf_add(1, 1, 1, 1, 1, 1);
}

static long plain(void)
{
	long sum = 0;
	for (long i = 0; i < 100; i++)
		sum += outer_sum(i);
	return sum;
}

KEPT long recurse(long n)
{
	long below = n ? recurse(n - 1) : 0;
	NOT_A_TAIL_CALL();
	return below + 1;
}

static long recursion(void)
{
	return recurse(1999);
}

KEPT long untraced_sleeper(long n)
{
	usleep(20000);
	return n + 1;
}

KEPT long tail_second(long n)
{
	return untraced_sleeper(n * 2);
}

KEPT long tail_first(long n)
{
	return tail_second(n + 1);
}

KEPT long tail_into_library(const char *text)
{
	return strtol(text, NULL, 10);
}

static long tails(void)
{
	return tail_first(1) + untraced_sleeper(0) + tail_first(2) + tail_into_library("7");
}

/* A loop whose head is the entry, a conditional tail call, and data that looks like returns. */
long asm_loop(long), asm_maybe_tail(long), asm_callee(long), asm_with_data(void);
long saves_a_register(long);
#ifdef __aarch64__
__asm__(".text\n"
	".type asm_loop, @function\n"
	"asm_loop: sub x0, x0, #1; cbnz x0, asm_loop; mov x0, #5; ret\n"
	".size asm_loop, . - asm_loop\n"
	".type asm_maybe_tail, @function\n"
	"asm_maybe_tail: cmp x0, #0; b.gt asm_callee; mov x0, #1; ret\n"
	".size asm_maybe_tail, . - asm_maybe_tail\n"
	".type asm_callee, @function\n"
	"asm_callee: mov x0, #2; ret\n"
	".size asm_callee, . - asm_callee\n"
	".type asm_with_data, @function\n"
	"asm_with_data: ldr w0, 1f; adr x1, 2f; br x1; 1: .word 0xd65f03c0; 2: ret\n"
	".size asm_with_data, . - asm_with_data\n"
	".type saves_a_register, @function\n"
	"saves_a_register: str x19, [sp, #-16]!; ldr x19, [sp], #16; ret\n"
	".size saves_a_register, . - saves_a_register\n");
#else
__asm__(".text\n"
	".type asm_loop, @function\n"
	"asm_loop: dec %rdi; jnz asm_loop; mov $5, %eax; ret\n"
	".size asm_loop, . - asm_loop\n"
	".type asm_maybe_tail, @function\n"
	"asm_maybe_tail: test %rdi, %rdi; jg asm_callee; mov $1, %eax; ret\n"
	".size asm_maybe_tail, . - asm_maybe_tail\n"
	".type asm_callee, @function\n"
	"asm_callee: mov $2, %eax; ret\n"
	".size asm_callee, . - asm_callee\n"
	".type asm_with_data, @function\n"
	"asm_with_data: movzbl 1f(%rip), %eax; ret; 1: .byte 0xc3, 0xc3\n"
	".size asm_with_data, . - asm_with_data\n"
	".type saves_a_register, @function\n"
	"saves_a_register: push %rbx; pop %rbx; ret\n"
	".size saves_a_register, . - saves_a_register\n");
#endif

static long assembly(void)
{
	return asm_loop(50) + asm_maybe_tail(0) + asm_maybe_tail(1) + asm_callee(0) +
	       asm_with_data();
}

static KEPT __attribute__((cold)) long rarely(long n)
{
	return -n;
}

KEPT long has_cold_part(long n)
{
	if (n % 10 == 0)
		return rarely(n) * 3 + rarely(1);
	return n;
}

static long cold(void)
{
	long sum = 0;
	for (long i = 0; i < 100; i++)
		sum += has_cold_part(i);
	return sum;
}

static jmp_buf landing;

KEPT void jumps_out(int n)
{
	if (n % 2)
		longjmp(landing, 1);
}

KEPT void jumped_over(int n)
{
	jumps_out(n);
	NOT_A_TAIL_CALL();
}

static long jumps(void)
{
	static volatile int i, landed;
	for (i = 0; i < 100; i++)
		if (setjmp(landing))
			landed++;
		else
			jumped_over(i);
	return landed;
}

static ucontext_t scheduler, fiber_contexts[2];
static long fiber_sum;

KEPT long fiber_step(int fiber, long n)
{
	swapcontext(&fiber_contexts[fiber], &scheduler);
	return n * 2 + fiber;
}

static void fiber_main(int fiber)
{
	for (long i = 0; i < 50; i++)
		fiber_sum += fiber_step(fiber, i);
}

static long fibers(void)
{
	for (int i = 0; i < 2; i++) {
		getcontext(&fiber_contexts[i]);
		fiber_contexts[i].uc_stack = (stack_t){ .ss_sp = malloc(65536), .ss_size = 65536 };
		fiber_contexts[i].uc_link = &scheduler;
		makecontext(&fiber_contexts[i], (void (*)(void))fiber_main, 1, i);
	}
	for (volatile int turn = 0; turn < 2 * 51; turn++)
		swapcontext(&scheduler, &fiber_contexts[turn % 2]);
	return fiber_sum;
}

KEPT void never_returns(void)
{
	exit(0);
}

static long ends(void)
{
	never_returns();
	return 1;
}

static void *plain_thread(void *result)
{
	*(long *)result = plain();
	return NULL;
}

static long family(void)
{
	if (!fork())
		_exit(!plain());
	pthread_t thread;
	long result;
	pthread_create(&thread, NULL, plain_thread, &result);
	pthread_join(thread, NULL);
	wait(NULL);
	return result + plain();
}

static long plugin(void)
{
	long (*work)(long) = (long (*)(long))dlsym(dlopen(argument, RTLD_NOW), "plugin_work");
	long sum = 0;
	for (long i = 0; i < 100; i++)
		sum += work(i);
	return sum;
}

KEPT void handle_request(long ms)
{
	usleep((useconds_t)ms * 1000);
	NOT_A_TAIL_CALL();
}

/* Runs what each line of its input names: a case, or the milliseconds of a request. */
static long serve(void);

/* Prints the CPU nanoseconds of one call. */
static long timed(long (*function)(long))
{
	struct timespec start, end;
	long rounds = atol(argument);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	for (long i = 0; i < rounds; i++)
		function(0);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / rounds;
}

static long time_push(void)
{
	return timed(saves_a_register);
}

static long time_test(void)
{
	return timed(recurse);
}

static void case_run(const char *name)
{
	static const struct {
		const char *name;
		long (*run)(void);
	} cases[] = {
		{ "plain", plain },	  { "recursion", recursion }, { "tails", tails },
		{ "assembly", assembly }, { "cold", cold },	      { "jumps", jumps },
		{ "fibers", fibers },	  { "ends", ends },	      { "family", family },
		{ "plugin", plugin },	  { "serve", serve },	      { "push", time_push },
		{ "test", time_test },
	};
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(name, cases[i].name)) {
			printf("%ld\n", cases[i].run());
			return;
		}
	}
	handle_request(atol(name));
	puts("handled");
}

static long serve(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	for (char line[32]; scanf("%31s", line) == 1;)
		case_run(line);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	argument = argv[2];
	case_run(argv[1]);
	return 0;
}
