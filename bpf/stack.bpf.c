// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The variables of stack.h, which several files include. */
#include "stack_limits.h"

const volatile __u32 stack_copy_limit = STACK_COPY_DEFAULT;
struct stack_hole stack_holes[STACK_HOLE_COUNT] = { 0 };
