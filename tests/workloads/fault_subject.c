/* A short target with known counts. It says "began", and then "unharmed" if all went well. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLS 300
#define BLOCKS 20
#define BLOCK_SIZE 12345

void *volatile kept;

__attribute__((noinline)) void keep_block(void)
{
	kept = malloc(BLOCK_SIZE);
}

int main(void)
{
	puts("began");
	fflush(stdout);
	pid_t child = fork();
	for (int i = 0; i < CALLS; i++)
		if (syscall(child ? SYS_getppid : SYS_getgid) < 0)
			return EXIT_FAILURE;
	if (!child)
		_exit(0);
	for (int i = 0; i < BLOCKS; i++)
		keep_block();
	int status;
	if (waitpid(child, &status, 0) != child || status || chdir("/no/such/folder") == 0)
		return EXIT_FAILURE;
	puts("unharmed");
	return 0;
}
