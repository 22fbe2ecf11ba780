/* What target/hooks/ asks of its host. */
#include "heap.h"

__thread struct heap_thread heap_thread;

struct heap_thread *heap_thread_self(void)
{
	return &heap_thread;
}

const uint8_t *host_frame_index(uintptr_t pc)
{
	struct dl_find_object found;
	return _dl_find_object((void *)pc, &found) ? NULL : found.dlfo_eh_frame;
}
