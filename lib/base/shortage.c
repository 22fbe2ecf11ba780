#include "base/shortage.h"

#include <stdbool.h>

static bool noted;

void shortage_note(void)
{
	__atomic_store_n(&noted, true, __ATOMIC_RELAXED);
}

struct tracer_error *shortage_error(void)
{
	return __atomic_load_n(&noted, __ATOMIC_RELAXED) ? tracer_error_nomem() : NULL;
}
