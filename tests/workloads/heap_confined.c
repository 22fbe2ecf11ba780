/*
 * Allocates under a seccomp filter that kills at any system call that the program itself does not
 * make: in a new thread, in a child, and deep in its stack. With "exec", the filter comes first.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stack_burn.h"

#define ALLOW(name)                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void *volatile sink;

static void confine(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		/* The loader's. */
		ALLOW(execve),
		ALLOW(brk),
		ALLOW(mmap),
		ALLOW(munmap),
		ALLOW(mprotect),
		ALLOW(openat),
		ALLOW(read),
		ALLOW(pread64),
		ALLOW(close),
		ALLOW(newfstatat),
		ALLOW(fstat),
		ALLOW(faccessat),
		ALLOW(set_tid_address),
		ALLOW(set_robust_list),
		ALLOW(rseq),
		ALLOW(prlimit64),
		ALLOW(getrandom),
#ifdef SYS_arch_prctl
		ALLOW(access),
		ALLOW(arch_prctl),
#endif
		ALLOW(clone),
		ALLOW(clone3),
		ALLOW(rt_sigaction),
		ALLOW(rt_sigprocmask),
		ALLOW(futex),
		ALLOW(wait4),
		ALLOW(write),
		ALLOW(exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = { sizeof(rules) / sizeof(*rules), rules };
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		exit(1);
}

/* Enough to fill a shard of the ring. */
#define CHURN(name)                              \
	static KEPT void name(void)              \
	{                                        \
		for (int i = 0; i < 300000; i++) \
			free(sink = malloc(8));  \
	}
CHURN(in_thread)
CHURN(in_child)

static KEPT void deep_down(int depth)
{
	volatile char room[8192] = { 0 };
	if (depth)
		deep_down(depth - 1);
	else
		sink = malloc(99);
	room[0]++;
}

/* It ends the process, since the end of a thread makes a call that is not on the list. */
static void *thread_main(__attribute__((unused)) void *arg)
{
	in_thread();
	_exit(write(STDOUT_FILENO, "done\n", 5) != 5);
}

int main(int argc, char **argv)
{
	if (argc < 2 || strcmp(argv[1], "confined") != 0)
		confine();
	if (argc > 1 && !strcmp(argv[1], "exec"))
		execl(argv[0], argv[0], "confined", NULL);
	deep_down(20);
	int status;
	if (!fork()) {
		in_child();
		_exit(0);
	}
	pthread_t thread;
	if (wait(&status) < 0 || status || pthread_create(&thread, NULL, thread_main, NULL))
		return 1;
	pthread_join(thread, NULL);
	return 1;
}
