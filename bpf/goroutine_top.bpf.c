// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Finds the top of a goroutine's stack, with or without a plan for its process. */
#include "stack.h"
#include "wire/go_records.h"

/* A goroutine's g starts with the bounds of its stack. */
__noinline __u64 goroutine_top(__u64 sp, __u64 goroutine)
{
	__u64 bounds[2], self;
	if (bpf_probe_read_user(bounds, sizeof(bounds), (void *)goroutine))
		return 0;
	/* A goroutine calls the vDSO on the stack of its thread's g0, and stays the current one. */
	if (sp - bounds[0] >= bounds[1] - bounds[0]) {
		bpf_probe_read_user(&self, sizeof(self), &((struct go_g *)goroutine)->m);
		bpf_probe_read_user(&self, sizeof(self), (void *)self);
		goroutine = self;
		bpf_probe_read_user(bounds, sizeof(bounds), (void *)goroutine);
	}
	if (sp < bounds[0] || bounds[1] - sp > STACK_SPAN_LIMIT)
		return 0;
	/* A goroutine holds its own address, and a g0 is the first field of its m. */
	bpf_probe_read_user(&self, sizeof(self), &((struct go_g *)goroutine)->m);
	bpf_probe_read_user(&self, sizeof(self), (void *)self);
	if (self != goroutine)
		bpf_probe_read_user(&self, sizeof(self), &((struct go_g *)goroutine)->self);
	return self == goroutine ? bounds[1] : 0;
}
