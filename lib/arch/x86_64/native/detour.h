/*
 * A detour leads a function's calls through a hook, by changing one byte of it.
 *
 * That byte, the first of an instruction near the function's start, becomes the opcode of a jump.
 * The four bytes after it stay as they are and so dictate where the jump lands, and there we map
 * code of our own. (This is known as instruction punning.) One byte can be changed while threads
 * run, no thread can be caught in the middle of it, and a uprobe or a breakpoint that replaces it
 * finds the rest of the instruction intact.
 */
#pragma once

#include "base/buf.h"

#define DETOUR_OPCODE 0xe9
#define DETOUR_BREAKPOINT 0xcc
#define DETOUR_SITE_LIMIT 12
#define DETOUR_ARGUMENT_LIMIT 4
#define DETOUR_JUMP_SIZE 14   /* The most that detour_put_jump() writes. */
#define DETOUR_CODE_LIMIT 384 /* The same for detour_put(). */

/* From the thread pointer to where the C libraries keep the thread's id: glibc, and musl. */
#define THREAD_ID_OFFSETS 0x2d0, 0x30, 0x38
#define VDSO_CLOCK_GETTIME "__vdso_clock_gettime"
#define VDSO_GETCPU "__vdso_getcpu"

struct detour_function {
	struct bytes code; /* From its start, to its end and a little beyond. */
	uint64_t address, size;
	unsigned argument_count;
	bool ignores_null; /* A call whose first argument is NULL need not reach the hook. */
};

struct detour_site {
	uint64_t address, landing;
};

/* Where the jump could be, best first. None if a detour cannot be shown to be safe. */
size_t detour_sites(const struct detour_function *function,
		    struct detour_site ret[DETOUR_SITE_LIMIT]);

/*
 * Whether the function only jumps on, perhaps with further arguments, which are then counted. *ret
 * is 0 if the jump is through a pointer.
 */
bool detour_is_thunk(struct bytes code, uint64_t address, unsigned *argument_count, uint64_t *ret);
/* For a function that no table describes: up to the first exit that no jump passes. 0 if unsure. */
uint64_t detour_function_size(struct bytes code);

/*
 * Appends code, for `address`, that undoes what the function has done up to the site and enters the
 * hook as if it had been called in the function's place. The hook's fifth argument is a function
 * that does what the original did, and its sixth is `extra`. False if `address` is too far away.
 */
bool detour_put(struct buf *out, uint64_t address, const struct detour_function *function,
		uint64_t site, uint64_t hook, uint64_t extra);
/* Appends a jump, for `address`. */
void detour_put_jump(struct buf *out, uint64_t address, uint64_t target);
