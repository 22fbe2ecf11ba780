/* Every way of leaving a function that an inferred call stack has to survive, a known number of
 * times. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP extern "C" __attribute__((noinline))

static volatile int sink;
static jmp_buf jump;

/* Its loop goes back to its first instruction, which is no call. */
extern "C" void spin(long rounds);
asm(".text\n.globl spin\n.type spin, @function\nspin: dec %rdi\njnz spin\nret\n.size spin, . - "
    "spin");

KEEP void leaf()
{
	sink = sink + 1;
}
KEEP void after_tail()
{
	leaf();
	sink = 0;
}
KEEP void after_longjmp()
{
	sink = 1;
}
KEEP void after_catch()
{
	sink = 2;
}
KEEP void after_signal()
{
	sink = 3;
}
KEEP void in_handler()
{
	sink = 4;
}

KEEP void tail_callee()
{
	leaf();
	sink = 5;
}
KEEP void tail_caller()
{
	tail_callee();
}

KEEP int recurse(int depth)
{
	if (depth)
		sink = recurse(depth - 1);
	return depth;
}

/* The longjmp goes to the outermost of several frames of this function. */
KEEP void jumper(int depth)
{
	if (depth == 3 && _setjmp(jump)) {
		after_longjmp();
	} else if (depth) {
		jumper(depth - 1);
	} else {
		_longjmp(jump, 1);
	}
	sink = 6;
}

KEEP void thrower()
{
	throw 1;
}
KEEP void passer()
{
	thrower();
	sink = 7;
}

KEEP void catcher()
{
	try {
		passer();
	} catch (int) {
		after_catch();
	}
	sink = 8;
}

KEEP void handler(int)
{
	in_handler();
	sink = 9;
}

KEEP void signaller()
{
	syscall(SYS_tgkill, getpid(), gettid(), SIGUSR1);
	after_signal();
	sink = 10;
}

KEEP void *worker(void *)
{
	for (int i = 0; i < 1000; i++)
		leaf();
	return nullptr;
}

int main()
{
	pthread_t thread;
	pthread_create(&thread, nullptr, worker, nullptr);
	signal(SIGUSR1, handler);
	for (int i = 0; i < 7; i++) {
		tail_caller();
		after_tail();
		jumper(3);
		signaller();
	}
	recurse(100);
	spin(3000);
	catcher();
	pthread_join(thread, nullptr);
	return 0;
}
