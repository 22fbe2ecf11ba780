/* The library that drift.c makes copies of, each with its own build id and function name. */
#include "../workloads/stack_burn.h"

static KEPT void plugin_XXXXXXXX(void (*fn)(long), long number)
{
	fn(number);
	NOT_A_TAIL_CALL();
}

void enter_library(void (*fn)(long), long number)
{
	plugin_XXXXXXXX(fn, number);
	NOT_A_TAIL_CALL();
}
