/* Calls one function between tracer_start() and tracer_stop(), and another outside them. */
#include <stdio.h>
#include <tracer_preload.h>

__attribute__((weak)) void inside(void)
{
}

__attribute__((weak)) void outside(void)
{
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
	for (int i = 0; i < 2; i++) {
		outside();
		tracer_start();
		inside();
		tracer_stop();
	}
	outside();
	return 0;
}
