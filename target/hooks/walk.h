/* Walks the calling thread's stack. It takes no lock, allocates nothing and makes no system call.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WALK_GUESS_COUNT 32

/* What a thread's walks leave for its next one. A zeroed one knows nothing. */
struct walk_hints {
	uintptr_t stack_bottom;		    /* Of a thread other than the first; 0 if unknown. */
	uint16_t guesses[WALK_GUESS_COUNT]; /* By depth, the places of the rules last used. */
};

struct walk {
	__u64 *frames; /* Where to put them as wire/heap_records.h says, or NULL only to hash. */
	size_t limit;  /* At least 1; the mark of a cut counts. */
	size_t count;
	size_t stack_bytes; /* At most this much of the stack is in use, as far as is known. */
	__u64 hash;	    /* Starts as a salt. */
	/* It was cut where a copy of the stack could go on: JIT code, a signal frame, a fiber. */
	bool gave_up;
};

/* Call it once in each thread. */
void walk_hints_init(struct walk_hints *hints);
/* Starts at the caller of the function whose THIS_FRAME this is. */
void walk_stack(struct walk *walk, struct walk_hints *hints, void *const *frame);
/* Code has been unloaded, so its addresses may come to mean something else. */
void walk_forget(void);

static inline uint64_t hash_add(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}
