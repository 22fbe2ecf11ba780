#include "writer/stacks/captures.h"

void capture_add(struct capture *capture, const struct record *record)
{
	const struct raw_stack_memory *memory = (const void *)record;
	const struct raw_runtime *part = (const void *)record;
	if (record->kind == RAW_STACK_KERNEL) {
		size_t count = (record->size - sizeof(*record)) / sizeof(__u64);
		capture->kernel = ((const struct raw_stack_kernel *)record)->addresses;
		capture->kernel_count = MIN(count, KERNEL_STACK_DEPTH);
	} else if (record->kind == RAW_STACK_REGS) {
		capture->user = (const void *)record;
		capture->pieces.count = capture->parts.count = 0;
	} else if (record->kind == RAW_STACK_MEMORY && record->size > sizeof(*memory)) {
		struct bytes bytes = { memory->bytes, record->size - sizeof(*memory) };
		(void)vec_push(&capture->pieces, (struct stack_piece){ memory->address, bytes });
	} else if (record->kind == RAW_STACK_RUNTIME && record->size >= sizeof(*part)) {
		capture->parts_runtime = (uint32_t)part->runtime;
		(void)vec_push(&capture->parts,
			       (struct bytes){ part->payload, record->size - sizeof(*part) });
	}
}

static enum cut_reason end_reason(const struct capture *capture)
{
	uint64_t top = capture->user->top;
	vec_for_each(&capture->pieces, piece)
		if (top > piece->address && top - piece->address <= piece->bytes.size)
			return CUT_NO_UNWIND_INFO;
	return capture->pieces.count ? CUT_STACK_LIMIT : CUT_UNREADABLE;
}

void capture_read(const struct capture *capture, struct stack_snapshot *snapshot,
		  struct runtime_capture *ret)
{
	const struct raw_stack_regs *user = capture->user;
	arch_native()->read_kernel_registers(user->saved, snapshot);
	snapshot->ip_is_return = false;
	snapshot->follows_breakpoint = user->flags & STACK_FOLLOWS_BREAKPOINT;
	snapshot->at_breakpoint = user->flags & STACK_AT_BREAKPOINT;
	snapshot->pieces = capture->pieces.items;
	snapshot->piece_count = capture->pieces.count;
	snapshot->end_reason = end_reason(capture);
	*ret = (struct runtime_capture){
		.time = user->header.time,
		.tid = user->header.tid,
		.thread_pointer = user->thread_pointer,
		.tls_base = user->tls_base,
		.asleep = user->header.cpu == RECORD_NO_CPU,
		.snapshot = snapshot,
		.parts_runtime = capture->parts_runtime,
		.parts = capture->parts.items,
		.part_count = capture->parts.count,
	};
}

void capture_deinit(struct capture *capture)
{
	vec_deinit(&capture->pieces);
	vec_deinit(&capture->parts);
}

struct capture *captures_find(struct captures *captures, const struct record *record)
{
	for (size_t i = 0; i < CAPTURE_COUNT; i++) {
		struct capture *capture = &captures->slots[(captures->newest - i) % CAPTURE_COUNT];
		if (capture->used && capture->time == record->time && capture->tid == record->tid)
			return capture;
	}
	return NULL;
}

static struct capture *captures_begin(struct captures *captures, const struct record *record)
{
	struct capture *capture = &captures->slots[++captures->newest % CAPTURE_COUNT];
	capture->time = record->time;
	capture->tid = record->tid;
	capture->used = true;
	capture->user = NULL;
	capture->kernel_count = 0;
	return capture;
}

void captures_add(struct captures *captures, const struct record *record)
{
	capture_add(captures_find(captures, record) ?: captures_begin(captures, record), record);
}

void captures_clear(struct captures *captures)
{
	for (size_t i = 0; i < CAPTURE_COUNT; i++)
		captures->slots[i].used = false;
}

void captures_deinit(struct captures *captures)
{
	for (size_t i = 0; i < CAPTURE_COUNT; i++)
		capture_deinit(&captures->slots[i]);
}
