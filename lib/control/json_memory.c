#include "control/json_memory.h"

#include <jansson.h>

#include "control/message.h"

/* Never touched, so it costs only address space. */
#define RESERVE_SIZE (16 * MESSAGE_SIZE_LIMIT)

static void *reserve;
static void (*on_exhausted)(void);

static void *allocate(size_t size)
{
	void *block = malloc(size);
	if (block)
		return block;
	free(__atomic_exchange_n(&reserve, NULL, __ATOMIC_ACQ_REL));
	block = malloc(size);
	if (!block)
		on_exhausted();
	return block;
}

void json_memory_init(void (*exhausted)(void))
{
	reserve = malloc(RESERVE_SIZE);
	on_exhausted = exhausted;
	json_set_alloc_funcs(allocate, free);
}
