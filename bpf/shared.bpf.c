// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The maps and variables that ring.h and target.h declare. */
#include "target.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct ring_map cpu_rings SEC(".maps");
struct ring_map process_ring SEC(".maps");
struct doorbell_map doorbell SEC(".maps");
struct target_map targets SEC(".maps");

const volatile struct settings settings = { 0 };
__u64 ring_secret = 0;
__u64 lost_records[RECORD_KIND_LIMIT] = { 0 };
__u32 recording_paused = 0;
__u32 recording_stopped = 0;
__u32 pid_level = 0;
__u64 pid_namespace = 0;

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
