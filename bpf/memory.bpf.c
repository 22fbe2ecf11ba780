// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Samples for `-e memory` where the PMU has none, and the hits of --watch. */
#include "stack.h"
#include "wire/memory_records.h"

const volatile __u64 memory_period = 0;

SEC("perf_event")
int take_memory_sample(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_of(task);
	if (!target)
		return 0;
	struct ticket ticket;
	struct memory_sample_record *record = record_begin(&ticket, target, RAW_MEMORY_SAMPLE,
							   bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return 0;
	regs_by_encoding(task_regs(task), record->registers);
	record->period = memory_period;
	record->thread_pointer = task_thread_pointer(task);
	/* 32-bit code would be decoded wrongly, so it counts as unknown. */
	record->ip = regs_are_64bit(task_regs(task)) ? regs_ip(task_regs(task)) : 0;
	record_commit(&ticket, record);
	return 0;
}

/*
 * The trap comes after the write, so the memory holds the new value. An event that a thread has
 * inherited has no cookie to give the size: the whole word is sent, and the writer cuts it.
 */
SEC("perf_event")
int take_watch_hit(struct overflow *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_of(task);
	/* The kernel clears the start of .bss before there is a program. */
	if (!target || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		return 0;
	__u64 addr = ctx->addr, value = 0, now = bpf_ktime_get_ns();
	bpf_probe_read_user(&value, sizeof(value), (void *)(addr & -sizeof(value)));
	/* A write by the kernel, as in read(), is credited to the caller of the syscall. */
	stack_capture(ctx, target, now, STACK_USER);

	struct ticket ticket;
	RECORD_OF(watch) *record = record_begin(&ticket, target, EVENT_watch, now, sizeof(*record));
	if (!record)
		return 0;
	record->event = (struct event_watch){ .addr = addr, .value = value };
	record_commit(&ticket, record);
	return 0;
}
