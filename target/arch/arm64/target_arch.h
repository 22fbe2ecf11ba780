/* What code that runs inside a traced arm64 program needs to know of the processor. */
#pragma once

#include <stdint.h>

#include "arch/page.h"

/* As .eh_frame numbers them. */
#define DWARF_FRAME_POINTER 29
#define DWARF_STACK_POINTER 31

/* The widths of a cached rule's distances. Compilers put locals above the return address. */
#define LINK_DISTANCE_BITS 13
#define FP_DISTANCE_BITS 2
#define CODE_ADDRESS_MASK ((1UL << 48) - 1) /* Takes a signature off. */

#define THREAD_BLOCK_REACH 1024
#define STATIC_TLS_LIMIT (1 << 20)

#ifdef __clang__
#define CALLER_SP() __builtin_sponentry()
#else
#define CALLER_SP() __builtin_dwarf_cfa()
#endif

/*
 * The caller's frame pointer, the return address, and then the caller's stack pointer, which the
 * first two may lie any distance below. It lasts as long as the block that it is used in.
 */
#define THIS_FRAME                                                                           \
	((void *const[]){ *(void **)__builtin_frame_address(0), __builtin_return_address(0), \
			  CALLER_SP() })

static inline uintptr_t frame_caller_sp(void *const *frame)
{
	return (uintptr_t)frame[2];
}

/* It points between the thread's control block, which is above its stack, and its TLS. */
static inline uintptr_t thread_pointer(void)
{
	return (uintptr_t)__builtin_thread_pointer();
}

/* glibc keeps the address and the size of the memory that holds all three side by side. Or 0. */
static inline uintptr_t thread_stack_bottom(void)
{
	uintptr_t end = thread_pointer();
	for (const uintptr_t *word = (const void *)(end - THREAD_BLOCK_REACH);
	     (uintptr_t)(word + 2) <= end; word++)
		if (word[0] && word[0] < end && word[0] % SMALLEST_PAGE_SIZE == 0 &&
		    word[0] + word[1] - end <= STATIC_TLS_LIMIT)
			return word[0];
	return 0;
}

/* Most cores take yield for a nop. */
static inline void spin_pause(void)
{
	__asm__ volatile("isb");
}
