/*
 * Keeps small functions busy in every way that a patch could upset, and aborts at the first wrong
 * result. It answers each line once every thread has done another round. With "rounds N", it does
 * that many on one thread without signals, and prints its sum.
 */
#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <stdexcept>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define KEPT extern "C" __attribute__((noinline, aligned(32)))
#else
#define KEPT extern "C" __attribute__((noipa, aligned(32)))
#endif
#define CHECK(condition) \
	((condition) ? (void)0 : (puts("wrong: " #condition), fflush(stdout), abort()))

constexpr int ROUND = 100, STACK_SIZE = 128 << 10;

KEPT long busy_add(long a, long b)
{
	return a + b;
}

KEPT double busy_scale(double x, long n)
{
	return x * (double)busy_add(n, 1) + 0.5;
}

KEPT long busy_switch(long n, long x)
{
	switch (n % 7) {
	case 0:
		return busy_add(x, 1) + 1;
	case 1:
		return busy_add(x, 3) - 1;
	case 2:
		return busy_add(x, 2);
	case 3:
		return busy_add(x + 5, 0) - 3;
	case 4:
		return busy_add(x, x) - x + 2;
	default:
		return x + 2;
	}
}

/* The hook runs between the compare and the branch, and over a word in the red zone. */
extern "C" long busy_flags(long a, long b);
#ifdef __x86_64__
__asm__(".text\n.p2align 5\n.type busy_flags, @function\nbusy_flags: .cfi_startproc\n"
	"cmp %rsi, %rdi; mov %rdi, -120(%rsp); mov %rsi, %rax; jl 1f; mov -120(%rsp), %rax\n"
	"1: lea 0x1000(%rax), %rax; ret\n"
	".cfi_endproc\n.size busy_flags, . - busy_flags\n.p2align 5\n");
#else
long busy_flags(long a, long b)
{
	return (a < b ? b : a) + 0x1000;
}
#endif

static long compute()
{
	for (long i = 0; i < ROUND; i++) {
		errno = (int)i;
		CHECK(busy_scale(2, i) == 2.0 * (double)i + 2.5 && busy_switch(i, i) == i + 2);
		CHECK(busy_flags(i - 50, 0) == (i > 50 ? i - 50 : 0) + 0x1000 && errno == i);
		CHECK(busy_flags(-1 - __LONG_MAX__, 1) == 0x1001);
	}
	return ROUND;
}

struct counted {
	long *count;
	~counted()
	{
		*count = busy_add(*count, 1);
	}
};

KEPT long busy_throw(long n, long *destroyed)
{
	counted guard = { destroyed };
	if (busy_add(n, 0) % 10 == 0)
		throw std::runtime_error("a tenth");
	return n;
}

static long exceptions()
{
	long destroyed = 0, caught = 0;
	for (long i = 0; i < ROUND; i++) {
		try {
			CHECK(busy_throw(i, &destroyed) == i);
		} catch (const std::runtime_error &) {
			caught++;
		}
	}
	CHECK(destroyed == ROUND && caught == ROUND / 10);
	return caught;
}

KEPT long busy_jump(long n, jmp_buf *landing)
{
	if (busy_add(n, 0) % 2)
		_longjmp(*landing, 1);
	return n;
}

static long jumps()
{
	jmp_buf landing;
	volatile long landed = 0;
	for (volatile long i = 0; i < ROUND; i = i + 1)
		if (_setjmp(landing))
			landed = landed + 1;
		else
			CHECK(busy_jump(i, &landing) == i);
	CHECK(landed == ROUND / 2);
	return landed;
}

static ucontext_t scheduler, fiber;
static long fiber_sum;

KEPT long busy_yield(long n)
{
	swapcontext(&fiber, &scheduler);
	return busy_add(n, n) + 1;
}

static void fiber_main()
{
	for (long i = 0; i < ROUND; i++)
		fiber_sum += busy_yield(i);
}

static long fibers()
{
	static char stack[STACK_SIZE];
	getcontext(&fiber);
	fiber.uc_stack = { stack, 0, sizeof(stack) };
	fiber.uc_link = &scheduler;
	makecontext(&fiber, fiber_main, 0);
	fiber_sum = 0;
	for (volatile int i = 0; i <= ROUND; i = i + 1)
		swapcontext(&scheduler, &fiber);
	CHECK(fiber_sum == ROUND * ROUND);
	return fiber_sum;
}

static long forks()
{
	int status;
	pid_t child = fork();
	if (!child)
		_exit((int)compute());
	CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == ROUND);
	return 1;
}

static thread_local sigjmp_buf escape;
static thread_local volatile sig_atomic_t may_escape;

/* Every other signal leaves whatever it has interrupted, a hook too, for good. */
static void on_alarm(int)
{
	static std::atomic<long> count;
	long n = count++;
	CHECK(busy_switch(n, n) == n + 2);
	if (may_escape && n % 2)
		siglongjmp(escape, 1);
}

static long storm()
{
	static char stack[STACK_SIZE];
	stack_t alternate = { stack, 0, sizeof(stack) };
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigaltstack(&alternate, nullptr);
	if (!sigsetjmp(escape, 1)) {
		may_escape = 1;
		pthread_sigmask(SIG_UNBLOCK, &alarm, nullptr);
		for (int i = 0; i < 10; i++)
			compute();
		pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
	}
	return 0;
}

static struct worker {
	long (*round)();
	std::atomic<long> rounds{ 0 };
} workers[] = { { compute }, { exceptions }, { jumps }, { fibers }, { forks }, { storm } };

static void *worker_main(void *arg)
{
	for (worker *self = (worker *)arg;; self->rounds++) {
		self->round();
		usleep(2000);
	}
}

int main(int argc, char **argv)
{
	if (argc == 3) {
		long sum = 0;
		for (long i = 0; i < atol(argv[2]); i++)
			sum += compute() + exceptions() + jumps() + fibers() + forks();
		return printf("%ld\n", sum) < 0;
	}
	struct sigaction action = {};
	action.sa_handler = on_alarm;
	action.sa_flags = SA_ONSTACK;
	sigaddset(&action.sa_mask, SIGALRM);
	sigaction(SIGALRM, &action, nullptr);
	sigprocmask(SIG_BLOCK, &action.sa_mask, nullptr);
	itimerval often = { { 0, 50 }, { 0, 50 } };
	setitimer(ITIMER_REAL, &often, nullptr);
	pthread_t thread;
	for (worker &each : workers)
		pthread_create(&thread, nullptr, worker_main, &each);
	for (char line[32]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
		for (worker &each : workers)
			for (long seen = each.rounds; each.rounds < seen + 2;)
				CHECK(!usleep(500));
		puts("ok");
	}
	_exit(ferror(stdin));
}
