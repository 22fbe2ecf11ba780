// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The maps, variables and functions that the headers of this folder declare. */
#include "cpu_state.h"
#include "runtime.h"
#include "uprobe.h"
#include "waits.h"

#define CLAIM_ATTEMPTS 16

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct ring_map cpu_rings SEC(".maps");
struct ring_map process_ring SEC(".maps");
struct doorbell_map doorbell SEC(".maps");
struct cpu_state_map cpu_states SEC(".maps");
struct runtime_plan_map runtime_plans SEC(".maps");
struct site_cookie_map site_cookies SEC(".maps");
struct target_map targets SEC(".maps");
struct self_interrupt_map self_interrupts SEC(".maps");

const volatile struct settings settings = { 0 };
const volatile struct syscall_rule syscall_rules[SYSCALL_RULE_COUNT] = { 0 };
const volatile __u32 stack_copy_limit = STACK_COPY_DEFAULT;
const volatile __u64 wait_threshold_ns = 0, wait_budget_ns = 0;
const volatile __u32 peek_type = 0;
__u32 runtime_plans_exist = 0, go_plans_exist = 0;
__u64 ring_secret = 0;
__u64 lost_records[RECORD_KIND_LIMIT] = { 0 };
__u64 target_bits[TID_LIMIT / 64] = { 0 };
__u64 failed_lookups = 0;
__u32 recording_paused = 0;
__u32 recording_stopped = 0;
__u32 pid_level = 0;
__u64 pid_namespace = 0;

__noinline __u64 ring_claim(struct ring_header *ring, __u64 mask, __u64 slot_size)
{
	if (!ring)
		return RING_NO_ROOM;
#pragma nounroll
	for (int i = 0; i < CLAIM_ATTEMPTS; i++) {
		__u64 head = *(volatile __u64 *)&ring->head;
		/* Negative if the collector has passed a head that is already stale. */
		__s64 used = head - *(volatile __u64 *)&ring->tail;
		if (used + (__s64)slot_size > (__s64)mask + 1)
			break;
		if (__sync_val_compare_and_swap(&ring->head, head, head + slot_size) == head)
			return head;
	}
	return RING_NO_ROOM;
}

__noinline __u32 pid_number(__u64 address)
{
	struct pid *pid = (void *)address;
	if (BPF_CORE_READ(pid, level) < pid_level)
		return 0;
	struct upid *entry = (void *)pid + bpf_core_field_offset(pid->numbers) +
			     (__u64)pid_level * bpf_core_type_size(struct upid);
	if ((__u64)BPF_CORE_READ(entry, ns) != pid_namespace)
		return 0;
	return BPF_CORE_READ(entry, nr);
}

__noinline int target_drop(struct target *target, __u64 reason)
{
	if (!target)
		return 0;
	struct ticket ticket;
	RECORD_OF(drop) * record;
	target->concealed = true;
	target->status = TARGET_GONE;
	record = process_record_begin(&ticket, target, EVENT_drop, bpf_ktime_get_ns(),
				      sizeof(*record));
	if (!record)
		return 0;
	record->event.reason = reason;
	record_commit(&ticket, record);
	return 0;
}

/* Which CPUs have gone offline or come back, and how often any has. */
__u8 cpu_replugged[CPU_LIMIT] = { 0 };
__u64 replug_steps = 0;

SEC("tp_btf/cpuhp_exit")
int BPF_PROG(cpu_hotplug, unsigned int cpu)
{
	cpu_replugged[cpu % CPU_LIMIT] = 1;
	__sync_fetch_and_add(&replug_steps, 1);
	return 0;
}
