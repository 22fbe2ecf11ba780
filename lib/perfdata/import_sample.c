/* Samples: their stacks, and the memory accesses and faults that some of them stand for. */

#include "format/data_source.h"
#include "perfdata/importer.h"

static bool add_frame(struct importer *importer, const struct process *process, bool kernel,
		      uint64_t address, uint32_t flags)
{
	struct unwound_frame frame = { .key = { address, flags } };
	if (kernel)
		frame = (struct unwound_frame){ importer->kernel,
						{ address, flags | FRAME_KERNEL } };
	else if (process)
		frame = unwinder_frame(importer->code, process, address, flags);
	return vec_push(&importer->frames, frame);
}

/* The call chain has a marker before the kernel's part and before the user's. */
static bool add_call_chain(struct importer *importer, const struct process *process,
			   struct bytes chain, bool kernel, bool with_user)
{
	uint32_t flags = 0;
	for (struct cursor cur = cursor_of(chain); cursor_left(&cur);) {
		uint64_t address = cursor_u64(&cur);
		if (address >= PERF_CONTEXT_MAX) {
			kernel = address == PERF_CONTEXT_KERNEL;
			if (!kernel && address != PERF_CONTEXT_USER)
				process = NULL; /* A guest's, or the hypervisor's. */
			flags = 0;
		} else if (address && (kernel || with_user)) {
			if (!add_frame(importer, process, kernel, address, flags))
				return false;
			flags = FRAME_RETURN;
		}
	}
	return true;
}

static void read_registers(const struct arch *arch, const struct perf_sample *sample,
			   struct stack_snapshot *snapshot)
{
	uint64_t values[64] = { 0 };
	struct cursor cur = cursor_of(sample->registers);
	for (uint64_t mask = sample->event->attr.sample_regs_user; mask; mask &= mask - 1)
		values[__builtin_ctzll(mask)] = cursor_u64(&cur);
	arch->read_perf_registers(values, sample->register_abi == PERF_SAMPLE_REGS_ABI_32,
				  snapshot);
}

static uint32_t unwind(struct importer *importer, const struct process *process,
		       const struct perf_sample *sample)
{
	struct stack_piece piece = { .bytes = sample->stack };
	struct stack_snapshot snapshot = {
		.pieces = &piece,
		.piece_count = 1,
		.end_reason = CUT_STACK_LIMIT,
	};
	read_registers(arch_by_name(importer->meta->strings[PERF_FEATURE_ARCH]), sample, &snapshot);
	code_map_limit(importer->code);
	piece.address = snapshot.registers[snapshot.abi->sp];
	size_t count;
	const struct unwound_frame *frames =
		unwinder_walk(importer->unwinder, process, &snapshot, &count);
	return frames_encode(importer->encoder, 0, frames, count);
}

static struct tracer_error *make_stack(struct importer *importer, const struct perf_record *record,
				       const struct perf_sample *sample,
				       const struct process *process, __u64 *ret)
{
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	bool kernel = mode == PERF_RECORD_MISC_KERNEL;
	if (mode > PERF_RECORD_MISC_USER)
		process = NULL;
	bool unwinds = process && sample->registers.size && sample->stack.size;
	if (unwinds && !arch_by_name(importer->meta->strings[PERF_FEATURE_ARCH])) {
		unwinds = false;
		TRY(import_unused(importer, "stack copies from an architecture that is not known"));
	}
	importer->frames.count = 0;
	if (!add_call_chain(importer, process, sample->call_chain, kernel, !unwinds) ||
	    (!importer->frames.count && (kernel || !unwinds) &&
	     !add_frame(importer, process, kernel, sample->ip, 0)))
		return tracer_error_nomem();
	*ret = frames_encode(importer->encoder, unwinds ? unwind(importer, process, sample) : 0,
			     importer->frames.items,
			     MIN(importer->frames.count, STACK_DEPTH_LIMIT));
	return NULL;
}

static struct tracer_error *add_access(struct importer *importer, const struct perf_sample *sample,
				       const struct tracer_event *sampled)
{
	struct tracer_event event = import_event(importer, EVENT_access, sample);
	event.access = (struct event_access){
		.addr = sample->addr,
		.stack = sampled->sample.stack,
		.phys = sample->phys,
		.page_size = sample->page_size,
		.latency = sample->weight,
		.period = sample->period,
	};
	access_set_data_source(&event.access, sample->data_source);
	if (sampled->task) {
		struct unwound_frame data =
			unwinder_data_frame(sampled->task->process, sample->addr);
		event.access.data = frames_encode(importer->encoder, 0, &data, !!data.object);
	}
	return import_add(importer, &event);
}

static struct tracer_error *add_fault(struct importer *importer, const struct perf_sample *sample)
{
	const struct perf_event_attr *attr = &sample->event->attr;
	bool major = attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ;
	/* Faults are counted by their events, so only a recording of all of them will do. */
	if (attr->freq || attr->sample_period != 1 ||
	    (attr->config != PERF_COUNT_SW_PAGE_FAULTS &&
	     attr->config != PERF_COUNT_SW_PAGE_FAULTS_MIN && !major))
		return NULL;
	struct tracer_event event = import_event(importer, EVENT_fault, sample);
	event.fault = (struct event_fault){ sample->addr, sample->phys, sample->page_size, major,
					    sample->ip };
	return import_add(importer, &event);
}

/* A thread is still sampled on its way out, after its exit record. */
static struct tracer_error *revive(struct importer *importer, const struct perf_sample *sample)
{
	const struct map_entry *entry = map_find(&importer->exited, sample->tid);
	const struct task *task = model_task(&importer->model, sample->tid);
	if (!entry || (task && task->state != TASK_GONE && task->comm[0]))
		return NULL;
	struct tracer_event event = import_event(importer, EVENT_comm, sample);
	event.comm.comm =
		field_append(&importer->heap, intern_get(&importer->comms, (uint32_t)entry->value));
	return import_add(importer, &event);
}

static struct tracer_error *count_unused(struct importer *importer,
					 const struct perf_sample *sample)
{
	if (sample->branches.size)
		TRY(import_unused(importer, "samples' branch stacks"));
	if (sample->raw.size > sizeof(uint32_t))
		TRY(import_unused(importer, "samples' raw tracepoint or PMU fields"));
	return sample->counts.size ? import_unused(importer, "samples' counter readings") : NULL;
}

struct tracer_error *import_sample(struct importer *importer, const struct perf_record *record,
				   const struct perf_sample *sample)
{
	importer->samples++;
	TRY(count_unused(importer, sample));
	TRY(revive(importer, sample));
	TRY(import_pt_sample(importer, sample));
	struct tracer_event event = import_event(importer, EVENT_sample, sample);
	TRY(model_apply(&importer->model, &event));
	event.sample.event =
		encoder_string(importer->encoder, bytes_of_string(sample->event->name));
	event.sample.period = sample->period;
	TRY(make_stack(importer, record, sample, event.task ? event.task->process : NULL,
		       &event.sample.stack));
	TRY(import_add(importer, &event));
	uint32_t type = sample->event->attr.type;
	if (!sample->addr || type == PERF_TYPE_TRACEPOINT)
		return NULL;
	return type == PERF_TYPE_SOFTWARE ? add_fault(importer, sample)
					  : add_access(importer, sample, &event);
}
