/* What code that runs inside a traced x86-64 program needs to know of the processor. */
#pragma once

#include <stdint.h>

/* As .eh_frame numbers them. */
#define DWARF_FRAME_POINTER 6
#define DWARF_STACK_POINTER 7

/* The address of this thread's control block, which is above its stack and its TLS. */
static inline uintptr_t thread_pointer(void)
{
	uintptr_t pointer;
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

static inline void spin_pause(void)
{
	__builtin_ia32_pause();
}
