/* Walks the calling thread's stack. It takes no lock, allocates nothing and opens nothing. */
#pragma once

#include <linux/types.h>
#include <stddef.h>

struct walk {
	__u64 *frames; /* Where to put them as wire/heap_records.h says, or NULL only to hash them.
			*/
	size_t limit;  /* At least 1; the mark of a cut counts. */
	size_t count;
	__u64 hash; /* Starts as a salt. */
};

/* Starts at the caller of the function whose __builtin_frame_address(0) this is. */
void walk_stack(struct walk *walk, void *const *frame);
/* Code has been unloaded, so its addresses may come to mean something else. */
void walk_forget(void);
