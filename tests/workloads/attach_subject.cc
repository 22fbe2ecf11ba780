// Does one delicate thing over and over, on its only thread, and checks each result. Every line of
// input is answered with "intact" after a further round; a wrong result ends it.
// Usage: attach_subject epoll|sleep|registers|throws|forks|signals|fibers|threads
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <poll.h>
#include <stdexcept>
#include <string>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#define CHECK(condition)                                      \
	do {                                                  \
		if (!(condition)) {                           \
			printf("%s fails: %m\n", #condition); \
			exit(1);                              \
		}                                             \
	} while (0)

static void churn()
{
	void *volatile blocks[16];
	errno = EDOM;
	for (size_t i = 0; i < 16; i++)
		memset(blocks[i] = i % 2 ? malloc(40 * i) : calloc(i + 1, 40), int(i), 40 * i);
	for (size_t i = 1; i < 16; i++) {
		blocks[i] = realloc(blocks[i], 200 * i);
		CHECK(static_cast<char *>(blocks[i])[40 * i - 1] == char(i));
	}
	for (void *block : blocks)
		free(block);
	CHECK(errno == EDOM);
}

static void round_epoll()
{
	static int poller = epoll_create1(0);
	epoll_event event;
	CHECK(epoll_wait(poller, &event, 1, 1) == 0);
}

static void round_sleep()
{
	timespec before, after, length = { 0, 1000000 };
	clock_gettime(CLOCK_MONOTONIC, &before);
	CHECK(nanosleep(&length, nullptr) == 0);
	clock_gettime(CLOCK_MONOTONIC, &after);
	CHECK((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >=
	      1000000);
}

// A leaf, so that its array is in the red zone and the rest in registers.
__attribute__((noinline)) static double mix(unsigned long seed)
{
	volatile unsigned long kept[12];
	unsigned long words[10] = { seed };
	double sum = 0;
	for (unsigned long i = 0; i < 12; i++)
		kept[i] = i * seed;
	for (unsigned long i = 0; i < 20000; i++) {
#pragma GCC unroll 10
		for (int j = 0; j < 10; j++)
			words[j] += words[(j + 9) % 10] < i ? kept[j] : words[(j + 3) % 10] >> 3;
		sum += double(words[9] & 0xff) / 3;
	}
	return sum;
}

static void round_registers()
{
	static volatile unsigned long seed = 12345;
	static double first = mix(seed);
	CHECK(mix(seed) == first);
}

static void round_throws()
{
	static volatile size_t too_much = size_t(1) << 60;
	int caught = 0;
	try {
		std::vector<std::string> words(8, std::string(100, 'x'));
		throw std::runtime_error(words[7]);
	} catch (const std::runtime_error &error) {
		caught += strlen(error.what()) == 100;
	}
	try {
		operator delete(operator new(too_much));
	} catch (const std::bad_alloc &) {
		caught++;
	}
	CHECK(caught == 2);
}

static void round_forks()
{
	int status;
	pid_t child = fork();
	if (!child) {
		churn();
		_exit(42);
	}
	CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) &&
	      WEXITSTATUS(status) == 42);
}

// A timer makes the storm. Real-time signals are queued, so each of the others must arrive once.
static void round_signals()
{
	static std::atomic<long> sent, taken;
	if (!sent) {
		signal(SIGALRM, [](int) {});
		signal(SIGRTMIN, [](int) { taken++; });
		itimerval often = { { 0, 100 }, { 0, 100 } };
		setitimer(ITIMER_REAL, &often, nullptr);
	}
	CHECK(sigqueue(getpid(), SIGRTMIN, sigval{}) == 0);
	CHECK(++sent == taken);
}

static void round_fibers()
{
	static ucontext_t home, fiber;
	static long turns;
	static char stack[16384];
	if (!turns) {
		getcontext(&fiber);
		fiber.uc_stack = { stack, 0, sizeof(stack) };
		void (*body)() = [] {
			for (;; swapcontext(&fiber, &home)) {
				churn();
				turns++;
			}
		};
		makecontext(&fiber, body, 0);
	}
	long before = turns;
	swapcontext(&home, &fiber);
	CHECK(turns == before + 1);
}

static void round_threads()
{
	std::thread first(churn), second(churn);
	first.join();
	second.join();
}

int main(int, char **argv)
{
	const std::map<std::string, void (*)()> rounds = {
		{ "epoll", round_epoll },   { "sleep", round_sleep },
		{ "throws", round_throws }, { "registers", round_registers },
		{ "forks", round_forks },   { "signals", round_signals },
		{ "fibers", round_fibers }, { "threads", round_threads },
	};
	void (*round)() = rounds.at(argv[1]);
	for (;;) {
		pollfd input = { STDIN_FILENO, POLLIN, 0 };
		bool asked = poll(&input, 1, 0) == 1;
		round();
		churn();
		char byte;
		if (asked && read(STDIN_FILENO, &byte, 1) != 1)
			return 0;
		if (asked && byte == '\n')
			CHECK(write(STDOUT_FILENO, "intact\n", 7) == 7);
	}
}
