/* stack_shapes SHAPE MS [ARGUMENT...]: spends its time under a stack that is hard to walk. */
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "stack_burn.h"

static long ms;
static char **arguments;

KEPT static void burn(void)
{
	FOR_MS(ms)
	{
		spin(200000);
	}
}

KEPT static void work(long rounds)
{
	spin(rounds);
}

#define SHARE(name, tenths)            \
	KEPT static void name(void)    \
	{                              \
		work((tenths)*20011L); \
		NOT_A_TAIL_CALL();     \
	}
SHARE(sixty, 6)
SHARE(thirty, 3)
SHARE(ten, 1)

KEPT static void shape_split(void)
{
	FOR_MS(ms)
	{
		/* Reading the clock after every round would take 2% of the time. */
		for (int i = 0; i < 32; i++) {
			sixty();
			thirty();
			ten();
		}
	}
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEPT static void recurse(long depth, size_t frame_size)
{
	volatile char *frame = alloca(frame_size);
	for (size_t i = 0; i < frame_size; i += 512)
		frame[i] = 1;
	if (depth > 1)
		recurse(depth - 1, frame_size);
	else
		burn();
	NOT_A_TAIL_CALL();
}

KEPT static void shape_recursion(void)
{
	recurse(atol(arguments[0]), (size_t)atol(arguments[1]));
	NOT_A_TAIL_CALL();
}

KEPT static void shape_large_frame(void)
{
	char untouched[1 << 20];
	burn();
	__asm__ volatile("" ::"r"(untouched));
}

/* The compiler realigns the stack, and describes the frame with expressions. */
KEPT static void shape_realigned(void)
{
	char aligned[64] __attribute__((aligned(64)));
	char *more = alloca((size_t)ms);
	burn();
	__asm__ volatile("" ::"r"(aligned), "r"(more));
}

KEPT static void handler(int signal __attribute__((unused)))
{
	burn();
	NOT_A_TAIL_CALL();
}

KEPT static void interrupted(int flags)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
	raise(SIGUSR1);
	NOT_A_TAIL_CALL();
}

KEPT static void shape_signal(void)
{
	interrupted(0);
	NOT_A_TAIL_CALL();
}

KEPT static void shape_alternate_stack(void)
{
	static char stack[1 << 17];
	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) - 24 }, NULL);
	interrupted(SA_ONSTACK);
	NOT_A_TAIL_CALL();
}

static void ignore(int signal __attribute__((unused)))
{
}

/* Zeros lie above the interrupted stack pointer, and would pass for a stack's end. */
KEPT static void shape_signal_storm(void)
{
	char zeros[512] = "";
	pid_t self = getpid();
	__asm__ volatile("" ::"r"(zeros) : "memory");
	signal(SIGUSR1, ignore);
	FOR_MS(ms)
	{
		for (int i = 0; i < 1000; i++)
			tgkill(self, self, SIGUSR1);
	}
}

KEPT static void crash_handler(int signal __attribute__((unused)))
{
	burn();
	_exit(0);
}

KEPT static void shape_null_call(void)
{
	static void (*volatile nothing)(void);
	signal(SIGSEGV, crash_handler);
	nothing(); /* NOLINT(clang-analyzer-core.CallAndMessage) */
	NOT_A_TAIL_CALL();
}

/* Nearly all prologue and epilogue. */
KEPT static void tiny(void)
{
#ifdef __aarch64__
	__asm__ volatile("" ::: "x19", "x20", "x21", "x22", "x30");
#else
	__asm__ volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15");
#endif
}

KEPT static void shape_entries(void)
{
	FOR_MS(ms)
	{
		for (int i = 0; i < 5000; i++)
			tiny();
	}
}

KEPT static void shape_vdso(void)
{
	struct timespec now;
	FOR_MS(ms)
	{
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	}
}

/* Under another name, so that the compiler leaves the call in. */
long library_labs(long number) __asm__("labs");

static void leave(int signal __attribute__((unused)))
{
	_exit(0);
}

/* Gives the slot that the stub jumps through. */
static char *stub_find(char **stub)
{
#ifdef __aarch64__
	int *call, *code;
	__asm__("adr %0, 1f; b 2f; 1: bl labs; 2:" : "=r"(call));
	*stub = (char *)(code = call + (*call << 6 >> 6)); /* adrp x16; ldr x17, [x16, slot] */
	long pages = (code[0] << 8 >> 13) * 4L + (code[0] >> 29 & 3);
	return *stub - (long)code % 4096 + pages * 4096 + (code[1] >> 10 & 0xfff) * 8L;
#else
	__asm__("lea labs@PLT(%%rip), %0" : "=r"(*stub));
	char *jump = memmem(*stub, 16, "\xff\x25", 2); /* jmp *slot(%rip) */
	int distance;
	memcpy(&distance, jump + 2, sizeof(distance));
	return jump + 6 + distance;
#endif
}

/* Points the stub's slot at the stub, so that all of the time is spent there on any CPU. */
KEPT static void shape_plt(void)
{
	char *stub, *slot = stub_find(&stub);
	mprotect(slot - (long)slot % getpagesize(), 1, PROT_READ | PROT_WRITE);
	memcpy(slot, &stub, sizeof(stub));
	signal(SIGPROF, leave);
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value = { ms / 1000, ms % 1000 * 1000 } },
		  NULL);
	library_labs(0);
	NOT_A_TAIL_CALL();
}

KEPT static void shape_kernel(void)
{
	static char sink[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);
	FOR_MS(ms)
	{
		if (read(fd, sink, sizeof(sink)) < 0)
			exit(1);
	}
}

KEPT static void shape_fiber(void)
{
	static char stack[1 << 16];
	static ucontext_t fiber, caller;
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	fiber.uc_link = &caller;
	makecontext(&fiber, burn, 0);
	swapcontext(&caller, &fiber);
}

/* Runs outer() of each library in turn, so that they come to lie at the same address. */
KEPT static void shape_libraries(void)
{
	for (char **path = arguments; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);
		if (!library)
			exit(1);
		((void (*)(long))dlsym(library, "outer"))(ms);
		dlclose(library);
	}
}

KEPT static void *survivor(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	puts("ready");
	fflush(stdout);
	getchar();
	burn();
	shape_libraries();
	puts("done");
	exit(0);
}

static void shape_main_exits(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, survivor, (void *)pthread_self());
	pthread_exit(NULL);
}

static void shape_exec(void)
{
	burn();
	execv(arguments[0], arguments);
	exit(1);
}

/* Code with a frame pointer and no table calls burn(). A second argument makes it wait first. */
KEPT static void shape_generated(void)
{
#ifdef __aarch64__
	/* stp x29, x30, [sp, #-48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #48; ret */
	static const unsigned code[] = { 0xa9bd7bfd, 0x910003fd, 0xd63f0000, 0xa8c37bfd,
					 0xd65f03c0 };
#else
	/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
	static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
#endif
	char path[64], *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	fprintf(map, "%lx 100 replaced\nnonsense\n%lx %zx %s\n", (long)page, (long)page,
		sizeof(code), arguments[0]);
	fclose(map);
	puts(path);
	fflush(stdout);
	if (arguments[1])
		getchar();
	((void (*)(void (*)(void)))page)(burn);
	NOT_A_TAIL_CALL();
}

int main(int argc, char **argv)
{
#define SHAPE(name)                 \
	{                           \
#name, shape_##name \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} shapes[] = { SHAPE(split),	    SHAPE(recursion), SHAPE(large_frame),
		       SHAPE(realigned),    SHAPE(signal),    SHAPE(alternate_stack),
		       SHAPE(entries),	    SHAPE(vdso),      SHAPE(plt),
		       SHAPE(kernel),	    SHAPE(fiber),     SHAPE(libraries),
		       SHAPE(main_exits),   SHAPE(exec),      SHAPE(generated),
		       SHAPE(signal_storm), SHAPE(null_call) };
	for (size_t i = 0; argc > 2 && i < sizeof(shapes) / sizeof(*shapes); i++) {
		if (strcmp(argv[1], shapes[i].name) != 0)
			continue;
		ms = atol(argv[2]);
		arguments = argv + 3;
		shapes[i].run();
		return 0;
	}
	return 2;
}
