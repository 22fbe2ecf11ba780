/* A process's hooks send each stack once, and name it by a key after. This keeps them by key. */
#pragma once

#include "wire/heap_records.h"
#include "writer/modules/heap/live_heap.h"

struct sent_stacks {
	struct live_heap *live;
	uint64_t *total_bytes; /* Shared with the other processes'. */
	struct map by_key;
};

/* Keeps the record's frames, if it has any. NULL when memory runs out. */
struct live_site *sent_stacks_site(struct sent_stacks *stacks, struct writer *writer,
				   const struct heap_alloc_record *record);
/* Keeps the stack that BPF captured at the trap, under the trap's key. */
void sent_stacks_keep_capture(struct sent_stacks *stacks, struct writer *writer,
			      const struct heap_trap_record *trap);
/* Drops those that were sent before that time. False if others went too, for lack of memory. */
bool sent_stacks_forget(struct sent_stacks *stacks, uint64_t before);
