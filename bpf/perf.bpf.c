// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Programs that run when a CPU-wide perf event fires, and keep only the targets'. */
#include "runtime.h"

/* All are indexed by the attachment's cookie. */
const volatile struct counter_name counter_names[COUNTER_LIMIT] = { 0 };
const volatile bool counter_raises_nmi[COUNTER_LIMIT] = { 0 };
const volatile __u32 tracepoint_sizes[COUNTER_LIMIT] = { 0 };

SEC("perf_event")
int take_sample(struct overflow *ctx)
{
	struct target *target = target_current();
	if (!target)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	bool in_user = overflow_is_in_user(ctx);
	__u64 index = bpf_get_attach_cookie(ctx) % COUNTER_LIMIT;
	target->in_nmi = counter_raises_nmi[index];
	target->sampled_in_kernel = !in_user;
	stack_capture(ctx, target, now, in_user ? STACK_USER : STACK_KERNEL | STACK_USER);
	target->in_nmi = target->sampled_in_kernel = false;
	__u64 goroutine = goroutine_id(target);

	struct ticket ticket;
	RECORD_OF(sample, char name[COUNTER_NAME_SIZE];) * record;
	record = record_begin(&ticket, target, EVENT_sample, now, sizeof(*record));
	if (!record)
		return 0;
	const volatile char *name = counter_names[index].text;
	long size = bpf_probe_read_kernel_str(record->name, COUNTER_NAME_SIZE, (const void *)name);
	record->event = (struct event_sample){
		.event = SPAN_OF(record, name, size > 0 ? size - 1 : 0),
		.period = ctx->period,
		.goroutine = goroutine,
	};
	record_commit(&ticket, record);
	return 0;
}

/* Lets the kernel write its own record for a target. */
SEC("perf_event")
int keep_targets(struct overflow *ctx)
{
	return target_current() != NULL;
}

/*
 * A tracepoint's programs decide for every perf event on it, other tools' included. So this one
 * copies what it wants, and always lets the kernel go on.
 */
SEC("tracepoint")
int copy_tracepoint(void *ctx)
{
	struct target *target = target_current();
	if (!target)
		return 1;
	__u64 index = bpf_get_attach_cookie(ctx) % COUNTER_LIMIT, size = tracepoint_sizes[index];
	if (size > TRACEPOINT_SIZE_LIMIT)
		return 1;
	struct ticket ticket;
	struct {
		struct record header;
		struct raw_tracepoint which;
		__u8 entry[];
	} *record = record_begin(&ticket, target, RAW_TRACEPOINT, bpf_ktime_get_ns(),
				 sizeof(*record) + size);
	if (!record)
		return 1;
	record->which.index = index;
	bpf_probe_read_kernel(record->entry, size, ctx);
	record_commit(&ticket, record);
	return 1;
}
