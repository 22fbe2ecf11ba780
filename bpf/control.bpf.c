// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Hears tracer_start(), tracer_stop() and tracer_mark(); wire/control_call.h says how. */
#include "target.h"
#include "wire/control_call.h"
#include "wire/heap_records.h"

#define UPDATE_ATTEMPTS 8

/* Starts that no stop has matched yet, in all targets together. */
__s64 open_regions = 0;

/* Whether that turned the recording on or off. */
static __always_inline bool regions_change(__s64 step)
{
	bool was_paused = recording_paused;
	if (__sync_fetch_and_add(&open_regions, step) + step < 0)
		__sync_fetch_and_add(&open_regions, 1);
	/* Of two threads that race here, the last to store must not leave a stale answer. */
	for (int i = 0; i < UPDATE_ATTEMPTS; i++) {
		__s64 open = *(volatile __s64 *)&open_regions;
		__sync_lock_test_and_set(&recording_paused, open <= 0);
		if (open == *(volatile __s64 *)&open_regions)
			break;
	}
	return was_paused == (step > 0);
}

static __always_inline void mark_send(struct target *target, const char *text, __u64 size)
{
	struct ticket ticket;
	RECORD_OF(mark, char text[CONTROL_TEXT_LIMIT];) * record;
	record = record_begin(&ticket, target, EVENT_mark, bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return;
	if (size > CONTROL_TEXT_LIMIT || bpf_probe_read_user(record->text, size, text))
		size = 0;
	record->event.text = SPAN_OF(record, text, size);
	record->header.size = sizeof(*record) - CONTROL_TEXT_LIMIT + ((size + 7) & ~7ULL);
	record_commit(&ticket, record);
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_control_call, struct task_struct *task)
{
	struct pt_regs *regs = task_regs(bpf_get_current_task_btf());
	__u64 args[6];
	regs_syscall_arguments(regs, false, args);
	__u64 op = args[2] - CONTROL_MAGIC, argument = args[3];
	if (regs_syscall_id(regs) != __NR_prctl || op > CONTROL_OP_MASK)
		return 0;
	struct target *target = target_even_if_paused(task);
	if (!target)
		return 0;
	if (op == CONTROL_MARK) {
		mark_send(target, (const char *)argument, args[4]);
		return 0;
	}

	/* A start is stamped before it takes effect and a stop after, so they enclose the events.
	 */
	__u64 time = bpf_ktime_get_ns();
	if ((op == CONTROL_START || op == CONTROL_STOP) &&
	    !regions_change(op == CONTROL_START ? 1 : -1))
		return 0;
	struct ticket ticket;
	struct control_record *record =
		record_begin(&ticket, target, RAW_CONTROL,
			     op == CONTROL_STOP ? bpf_ktime_get_ns() : time, sizeof(*record));
	if (!record)
		return 0;
	record->op = op;
	record->argument = argument;
	ticket.wake |= op == CONTROL_FINISH;
	record_commit(&ticket, record);
	return 0;
}
