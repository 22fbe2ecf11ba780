/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* How much of a user stack is copied. */
#pragma once

#define STACK_SPAN_LIMIT (8 << 20)     /* How far above the stack pointer its top may be. */
#define STACK_COPY_DEFAULT (512 << 10) /* Resident bytes; --stack-size. */
#define STACK_COPY_MIN (4 << 10)
