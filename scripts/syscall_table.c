/* Prints the system calls of the architecture that is named, as C initializers. */
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>

#define NUMBER_LIMIT 1024

int main(int argc, char **argv)
{
	uint32_t arch = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
	for (int nr = 0; arch && nr < NUMBER_LIMIT; nr++) {
		char *name = seccomp_syscall_resolve_num_arch(arch, nr);
		if (name)
			printf("{ %d, \"%s\" },\n", nr, name);
		free(name);
	}
	return !arch || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
