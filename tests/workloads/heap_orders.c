/*
 * Takes an order on each line, and answers "done" unless said otherwise.
 *   keep          allocates 100 blocks in keep(), and frees all but 10
 *   thread        the same in a new thread
 *   fork          leaves further orders to a child, which answers with its pid
 *   exec          runs this program anew
 *   probed        answers 1 if posix_memalign, whose uprobe comes with the last, has one
 *   forbid CALL   installs a seccomp filter that kills at socketpair or reboot
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stack_burn.h"

#ifdef NO_SECCOMP /* musl-gcc has no kernel headers. */
#define forbid(number) abort()
#else
#include <linux/filter.h>
#include <linux/seccomp.h>

static void forbid(unsigned number)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, rules }))
		abort();
}
#endif

/* As a library keeps them that lets its user choose the allocator. */
static void *(*volatile allocate)(size_t) = malloc;
static void (*volatile release)(void *) = free;

KEPT static void *keep(void *unused)
{
	for (int i = 0; i < 100; i++) {
		void *volatile block = i % 2 ? allocate(100) : aligned_alloc(64, 128);
		if (i >= 10)
			release(block);
	}
	return unused;
}

int main(int argc, char **argv)
{
	char order[64];
	pthread_t thread;
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		puts("done");
	while (fgets(order, sizeof(order), stdin)) {
		if (!strcmp(order, "fork\n")) {
			if (fork())
				return wait(NULL) < 0;
			printf("%d\n", getpid());
			continue;
		}
		if (!strcmp(order, "probed\n")) {
			printf("%d\n", *(const volatile unsigned char *)posix_memalign == 0xcc);
			continue;
		}
		if (!strcmp(order, "keep\n"))
			keep(NULL);
		if (!strcmp(order, "thread\n") && !pthread_create(&thread, NULL, keep, NULL))
			pthread_join(thread, NULL);
		if (!strcmp(order, "exec\n"))
			execl(argv[0], argv[0], "again", NULL);
		if (!strncmp(order, "forbid", 6))
			forbid(strstr(order, "reboot") ? SYS_reboot : SYS_socketpair);
		puts("done");
	}
	return 0;
}
