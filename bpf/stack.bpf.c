// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The one setting of stack.h, which several files include. */
#include <linux/types.h>

#include "stack_limits.h"

const volatile __u32 stack_copy_limit = STACK_COPY_DEFAULT;
