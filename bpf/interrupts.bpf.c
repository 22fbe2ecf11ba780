// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * An interrupt borrows whichever task is running, which must not be blamed for its wake-ups. BPF
 * cannot read the preemption count on every kernel, and these also tell which interrupt it is.
 */
#include "cpu_state.h"
#include "wire/events.h"

enum {
	TIMER_SOFTIRQ = 1,
	NET_TX_SOFTIRQ,
	NET_RX_SOFTIRQ,
	BLOCK_SOFTIRQ,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct irqaction {
	const char *name;
};

#pragma clang attribute pop

static __always_inline int serve_hard(__u8 serving, const char *device)
{
	struct cpu_state *cpu = cpu_state();
	if (cpu) {
		cpu->hard = serving;
		cpu->device = device;
	}
	return 0;
}

SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(on_timer_entry)
{
	return serve_hard(1 + INTERRUPT_TIMER, NULL);
}

SEC("tp_btf/hrtimer_expire_exit")
int BPF_PROG(on_timer_exit)
{
	return serve_hard(0, NULL);
}

SEC("tp_btf/irq_handler_entry")
int BPF_PROG(on_irq_entry, int irq, struct irqaction *action)
{
	return serve_hard(1 + INTERRUPT_DEVICE, BPF_CORE_READ(action, name));
}

SEC("tp_btf/irq_handler_exit")
int BPF_PROG(on_irq_exit)
{
	return serve_hard(0, NULL);
}

SEC("tp_btf/softirq_entry")
int BPF_PROG(on_softirq_entry, unsigned int vector)
{
	struct cpu_state *cpu = cpu_state();
	bool network = vector == NET_RX_SOFTIRQ || vector == NET_TX_SOFTIRQ;
	if (cpu)
		cpu->soft = 1 + (vector == TIMER_SOFTIRQ   ? INTERRUPT_TIMER
				 : vector == BLOCK_SOFTIRQ ? INTERRUPT_DISK
				 : network		   ? INTERRUPT_NETWORK
							   : INTERRUPT_OTHER);
	return 0;
}

SEC("tp_btf/softirq_exit")
int BPF_PROG(on_softirq_exit)
{
	struct cpu_state *cpu = cpu_state();
	if (cpu)
		cpu->soft = 0;
	return 0;
}
