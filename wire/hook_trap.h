/*
 * How a hook inside a program reaches BPF without a system call, which a seccomp filter might
 * answer with death. The header of the hooks' user ring holds an empty function, with a uprobe on
 * it; the program maps that page privately and calls it. The uprobe goes with the recorder, however
 * that ends.
 */
#pragma once

#include <linux/types.h>

enum trap_op {
	TRAP_HELLO = 1, /* The argument is the token that the thread's records will carry. */
	TRAP_STACK, /* Capture the stack above `frame`, and keep it under the argument as key. */
};

typedef void trap_fn(enum trap_op op, __u64 argument, void *const *frame);
