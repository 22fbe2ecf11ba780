/* How Linux runs programs on x86-64. */
#pragma once

#define DYNAMIC_LOADER "/lib64/ld-linux-x86-64.so.2"
/* Where the kernel loads a position-independent executable when addresses are not randomized. */
#define FIXED_PIE_BASE 0x555555554aaaULL
