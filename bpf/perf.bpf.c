// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Programs that run when a CPU-wide perf event fires, and keep only the targets'. */
#include "runtime.h"

/* All are indexed by the attachment's cookie. */
const volatile struct counter_name counter_names[COUNTER_LIMIT] = { 0 };
const volatile bool counter_raises_nmi[COUNTER_LIMIT] = { 0 };
const volatile __u32 tracepoint_sizes[COUNTER_LIMIT] = { 0 };

#define TOUCH_PAGE_BITS 4	  /* One page in 16. */
#define TOUCH_GAP_NS 4000000ULL	  /* Between two of one thread. */
#define TOUCH_AGE_NS 200000000ULL /* The first faults of a thread only start it. */

/* By the address, so that a page that is given back and touched again is seen both times. */
static __always_inline bool touch_is_chosen(struct target *target, __u64 addr)
{
	if ((addr / PAGE_SIZE) * 0x9e3779b97f4a7c15ULL >> (64 - TOUCH_PAGE_BITS))
		return false;
	__u64 now = bpf_ktime_get_ns();
	if (now - target->touch_time < TOUCH_GAP_NS ||
	    (target->born && now - target->since < TOUCH_AGE_NS))
		return false;
	target->touch_time = now;
	return true;
}

static __always_inline void touch_send(struct target *target, __u64 time, __u64 addr)
{
	struct ticket ticket;
	RECORD_OF(touch) *record =
		record_begin(&ticket, target, EVENT_touch, time, sizeof(*record));
	if (!record)
		return;
	record->event = (struct event_touch){ .addr = addr };
	record_commit(&ticket, record);
}

/*
 * On page faults it does keep_targets' work, and takes the stacks of a few. A program of their own
 * would have the verifier go through the capture once more at every start.
 */
SEC("perf_event")
int take_sample(struct overflow *ctx)
{
	struct target *target = target_current();
	if (!target)
		return 0;
	__u64 cookie = bpf_get_attach_cookie(ctx), index = cookie % COUNTER_LIMIT;
	bool is_fault = cookie == FAULTS_COOKIE;
	if (is_fault && !touch_is_chosen(target, ctx->addr))
		return 1;
	__u64 now = bpf_ktime_get_ns();
	bool in_user = overflow_is_in_user(ctx);
	target->in_nmi = !is_fault && counter_raises_nmi[index];
	target->sampled_in_kernel = !in_user;
	stack_capture(ctx, target, now,
		      in_user || is_fault ? STACK_USER : STACK_KERNEL | STACK_USER);
	target->in_nmi = target->sampled_in_kernel = false;
	if (is_fault) {
		touch_send(target, now, ctx->addr);
		return 1;
	}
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
