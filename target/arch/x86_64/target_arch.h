/* What code that runs inside a traced x86-64 program needs to know of the processor. */
#pragma once

#include <stdint.h>

#include "arch/page.h"

/* As .eh_frame numbers them. */
#define DWARF_FRAME_POINTER 6
#define DWARF_STACK_POINTER 7

/* The widths of a cached rule's distances. The return address is always a frame's last word. */
#define LINK_DISTANCE_BITS 1
#define FP_DISTANCE_BITS 8
#define CODE_ADDRESS_MASK UINTPTR_MAX

/* The caller's frame pointer, and the return address. */
#define THIS_FRAME __builtin_frame_address(0)

static inline uintptr_t frame_caller_sp(void *const *frame)
{
	return (uintptr_t)(frame + 2);
}

/* The address of this thread's control block, which is above its stack and its TLS. */
static inline uintptr_t thread_pointer(void)
{
	uintptr_t pointer;
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

/*
 * glibc and musl put a thread's control block at the top of the memory that holds its stack, and
 * keep that memory's address and size side by side in the block. 0 if they are not found.
 */
static inline uintptr_t thread_stack_bottom(void)
{
	uintptr_t block = thread_pointer(), page_end = (block | (SMALLEST_PAGE_SIZE - 1)) + 1;
	for (const uintptr_t *word = (const void *)block; (uintptr_t)(word + 2) <= page_end; word++)
		if (word[0] && word[0] < block && word[0] % SMALLEST_PAGE_SIZE == 0 &&
		    word[0] + word[1] - page_end <= SMALLEST_PAGE_SIZE)
			return word[0];
	return 0;
}

static inline void spin_pause(void)
{
	__builtin_ia32_pause();
}
