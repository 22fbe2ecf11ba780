/* How a workload keeps step with its test. */
#pragma once

#include <stdio.h>
#include <unistd.h>

/* Says a line, then waits for one. False at the end of the input. */
static inline int handshake(const char *word)
{
	char byte = 0;
	puts(word);
	fflush(stdout);
	while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
		;
	return byte == '\n';
}
