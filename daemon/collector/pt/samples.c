/* --aux-sample: turns perf's sample into a pt_sample, a captured stack and a sample. */
#include "arch/page.h"
#include "base/cursor.h"
#include "collector/pt/capture.h"
#include "pt_processor.h"

#define STACK_COPY_SIZE (32 * KIB)
/* What a record's 16-bit size leaves for the trace and the stack, beside the other fields. */
#define SAMPLE_ROOM (60 * KIB)

struct parsed_sample {
	struct tracer_event event;
	struct bytes call_chain, registers, stack, trace;
};

void pt_sample_describe(const struct pt_capture *capture, struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			     PERF_SAMPLE_STACK_USER | PERF_SAMPLE_AUX;
	attr->exclude_callchain_user = 1;
	attr->sample_regs_user = SAMPLED_REGISTERS;
	attr->aux_sample_size = (uint32_t)capture->aux_sample_size;
	attr->sample_stack_user =
		(uint32_t)MIN(STACK_COPY_SIZE, SAMPLE_ROOM - capture->aux_sample_size);
}

static struct bytes stack_take(struct cursor *cur)
{
	struct bytes stack = cursor_take(cur, cursor_u64(cur));
	if (stack.size) {
		uint64_t filled = cursor_u64(cur);
		stack.size = MIN(stack.size, filled);
	}
	return stack;
}

static bool sample_parse(const struct pt_buffer *buffer, struct bytes body,
			 struct parsed_sample *ret, uint64_t *tsc)
{
	struct cursor cur = cursor_of(body);
	ret->event = (struct tracer_event){ .kind = EVENT_sample, .cpu = buffer->cpu };
	ret->event.pid = cursor_u32(&cur);
	ret->event.tid = cursor_u32(&cur);
	ret->event.time = pt_record_time(buffer->capture, cursor_u64(&cur), tsc);
	ret->event.sample.period = cursor_u64(&cur);
	ret->event.sample.event = field_span(0, strlen(buffer->capture->sampled_name));
	ret->event.heap = (const unsigned char *)buffer->capture->sampled_name;
	ret->call_chain = cursor_take(&cur, cursor_u64(&cur) * sizeof(uint64_t));
	size_t register_count = cursor_u64(&cur) ? __builtin_popcountll(SAMPLED_REGISTERS) : 0;
	ret->registers = cursor_take(&cur, register_count * sizeof(uint64_t));
	ret->stack = stack_take(&cur);
	ret->trace = cursor_take(&cur, cursor_u64(&cur));
	return !cur.failed;
}

/* size counts the header. */
static void *part_reserve(struct collector *collector, const struct tracer_event *sample,
			  unsigned kind, size_t size)
{
	struct record *record = collector_reserve(collector, kind, size - sizeof(*record));
	if (record) {
		record->time = sample->time;
		record->pid = sample->pid;
		record->tid = sample->tid;
		record->cpu = (uint16_t)sample->cpu;
	}
	return record;
}

static bool kernel_frames_send(struct collector *collector, const struct parsed_sample *sample)
{
	/* The first word only says that the kernel's frames follow. */
	size_t count = sample->call_chain.size / sizeof(uint64_t);
	if (count < 2)
		return true;
	size_t size = MIN(count - 1, KERNEL_STACK_DEPTH) * sizeof(uint64_t);
	struct raw_stack_kernel *record = part_reserve(collector, &sample->event, RAW_STACK_KERNEL,
						       sizeof(record->header) + size);
	if (record)
		memcpy(record->addresses, sample->call_chain.data + sizeof(uint64_t), size);
	return record;
}

static bool user_stack_send(struct collector *collector, const struct parsed_sample *sample)
{
	if (!sample->registers.size)
		return true;
	struct raw_stack_regs *to =
		part_reserve(collector, &sample->event, RAW_STACK_REGS,
			     sizeof(*to) + SAVED_REGISTER_COUNT * sizeof(*to->saved));
	if (!to)
		return false;
	uint64_t sp = sampled_registers_read(sample->registers, to->saved);

	struct cursor stack = cursor_of(sample->stack);
	for (uint64_t address = sp; cursor_left(&stack) >= sizeof(uint64_t);) {
		size_t size =
			MIN(cursor_left(&stack), SMALLEST_PAGE_SIZE) & ~(sizeof(uint64_t) - 1);
		struct raw_stack_memory *memory = part_reserve(
			collector, &sample->event, RAW_STACK_MEMORY, sizeof(*memory) + size);
		if (!memory)
			return false;
		memory->address = address;
		cursor_read(&stack, size, memory->bytes);
		address += size;
	}
	return true;
}

void pt_sample_send(struct pt_buffer *buffer, struct bytes body)
{
	struct collector *collector = buffer->capture->collector;
	struct parsed_sample sample;
	uint64_t tsc;
	if (!sample_parse(buffer, body, &sample, &tsc)) {
		collector_lost(collector, "sample", "it was malformed", 1);
		return;
	}
	/* A new task's first sample can be read before the record of its birth. */
	bool may_be_stranger =
		buffer->capture->dropped_any || !sample.event.pid || sample.event.pid == UINT32_MAX;
	if (may_be_stranger && !collector_is_target(collector, sample.event.pid, sample.event.time))
		return;
	struct tracer_event trace = sample.event;
	trace.kind = EVENT_pt_sample;
	trace.heap = sample.trace.data;
	trace.pt_sample = (struct event_pt_sample){ tsc, field_span(0, sample.trace.size) };
	if (buffer->foreign)
		collector_lost(collector, "pt", PT_FOREIGN_CURE, 1);
	bool sent = (buffer->foreign || !sample.trace.size ||
		     collector_emit(collector, &trace, false)) &&
		    kernel_frames_send(collector, &sample) && user_stack_send(collector, &sample) &&
		    collector_emit(collector, &sample.event, false);
	if (!sent)
		collector_lost(collector, "sample", BUFFER_FULL_CURE, 1);
}
