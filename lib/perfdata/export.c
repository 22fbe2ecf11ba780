#include "perfdata/export.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "arch/arch.h"
#include "insn/pt/engine.h"
#include "perfdata/export_pt.h"
#include "query/walk.h"
#include "sys/counters.h"

#define CPU_LIMIT 8192
#define SAMPLES_PER_ROUND 10000
#define KERNEL_START 0xffffffff80000000ULL
#define AUX_SAMPLE_LIMIT (60 * KIB)
#define SAMPLE_OVERHEAD 128 /* Of a record, besides its addresses and its PT. */

#define EXPORT_KINDS                                                       \
	(PT_ENGINE_KINDS | KIND_BIT(EVENT_sample) | KIND_BIT(EVENT_exit) | \
	 KIND_BIT(EVENT_switch_in) | KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_lost))

struct exporter {
	struct tracer_reader *reader;
	struct perf_writer writer;
	struct export_pt pt;
	struct map event_indexes; /* Of the writer's events, by the id of their name. */
	struct map addresses;	  /* By process index and frame, until more code is mapped. */
	const char *names_path;
	struct export_names *names;
	struct map named_processes; /* By index: those that have the names mapped. */
	VEC(uint64_t) chain;
	bool chain_has_names;
	struct buf aux; /* For the next sample. */
	uint64_t samples;
};

static struct perf_event_attr attr_of(const char *name)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_RAW,
					.sample_type = PERF_SAMPLE_CALLCHAIN,
					.sample_period = 1 };
	char bare[64];
	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(name, ":"), name);
	counter_find(bare, &attr);
	return attr;
}

static struct tracer_error *survey(void *arg, const struct tracer_event *event)
{
	struct exporter *exporter = arg;
	struct perf_writer *writer = &exporter->writer;
	if (event->cpu < CPU_LIMIT)
		writer->cpu_count = MAX(writer->cpu_count, event->cpu + 1);
	if (event->kind == EVENT_pt_config || event->kind == EVENT_pt_clock)
		export_pt_observe(&exporter->pt, event);
	if (event->kind != EVENT_sample || map_find(&exporter->event_indexes, event->sample.event))
		return NULL;
	const char *name = reader_string(exporter->reader, (uint32_t)event->sample.event);
	struct map_entry *entry = map_insert(&exporter->event_indexes, event->sample.event);
	if (!entry || !vec_push(&writer->events, (struct written_event){ attr_of(name), name }))
		return tracer_error_nomem();
	entry->value = writer->events.count - 1;
	return NULL;
}

static struct tracer_error *choose_events(struct exporter *exporter)
{
	struct perf_writer *writer = &exporter->writer;
	const struct event_pt_config *config = &exporter->pt.config;
	if (!writer->events.count && !exporter->pt.present)
		return tracer_error_create(-ENODATA,
					   "the trace has no samples and no PT, which are "
					   "what perf reads; try --format perfetto");
	writer->ids_per_event = config->flags & PT_SAMPLED ? writer->cpu_count : 1;
	vec_for_each(&writer->events, event) {
		if (config->flags & PT_SAMPLED) {
			event->attr.sample_type |= PERF_SAMPLE_AUX;
			event->attr.aux_sample_size = AUX_SAMPLE_LIMIT;
		}
	}
	struct written_event pt = { { .type = EXPORT_PT_PMU_TYPE,
				      .config = config->config,
				      .sample_period = 1,
				      .exclude_kernel = !(config->flags & PT_KERNEL) },
				    "intel_pt//" };
	if (exporter->pt.present && !vec_push(&writer->events, pt))
		return tracer_error_nomem();
	writer->events.items->attr.context_switch = 1;
	writer->strings[PERF_FEATURE_HOSTNAME] = tracer_reader_info(exporter->reader, "host");
	writer->strings[PERF_FEATURE_OSRELEASE] = tracer_reader_info(exporter->reader, "kernel");
	writer->strings[PERF_FEATURE_ARCH] =
		tracer_reader_info(exporter->reader, "machine") ?: arch_by_name(NULL)->name;
	return NULL;
}

static void end_record(struct exporter *exporter, const struct tracer_event *event)
{
	/* What was there before the recording has no time, and so precedes all that has one. */
	bool before = event->flags & EVENT_CHECKPOINT || event->kind == EVENT_thread;
	before &= event->time <= tracer_reader_start_ns(exporter->reader);
	perf_record_end_at(&exporter->writer, event,
			   before ? 0 : export_pt_time(&exporter->pt, event));
}

static void put_kernel_mapping(struct perf_writer *writer)
{
	perf_record_begin(writer, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL);
	perf_put_pair(&writer->record, PERF_NO_ID, 0);
	perf_put(&writer->record, KERNEL_START);
	perf_put(&writer->record, UINT64_MAX - KERNEL_START);
	perf_put(&writer->record, 0);
	perf_put_padded(&writer->record, bytes_of_string(PERF_KERNEL_NAME "_text"), true);
	perf_record_end_at(writer, &(struct tracer_event){ 0 }, 0);
}

static void put_mapping(struct exporter *exporter, const struct tracer_event *event)
{
	const struct event_mapping *mapping = &event->mapping;
	struct buf *record = &exporter->writer.record;
	struct bytes path = event_bytes(event, mapping->path);
	struct bytes build_id = event_bytes(event, mapping->build_id);
	bool by_build_id = build_id.size && build_id.size <= PERF_BUILD_ID_SIZE;
	map_deinit(&exporter->addresses);
	perf_record_begin(&exporter->writer, PERF_RECORD_MMAP2,
			  PERF_RECORD_MISC_USER |
				  (by_build_id ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0));
	perf_put_pair(record, event->pid, event->tid);
	perf_put(record, mapping->start);
	perf_put(record, mapping->size);
	perf_put(record, mapping->offset);
	if (by_build_id) {
		unsigned char field[sizeof(uint32_t) + PERF_BUILD_ID_SIZE] = { build_id.size };
		memcpy(field + sizeof(uint32_t), build_id.data, build_id.size);
		buf_put(record, field, sizeof(field));
	} else {
		perf_put_pair(record, major(mapping->device), minor(mapping->device));
		perf_put(record, mapping->inode);
		perf_put(record, mapping->generation);
	}
	perf_put_pair(record, (uint32_t)mapping->prot, (uint32_t)mapping->flags);
	if (!path.size || bytes_equal(path, bytes_of_string("[anon]")))
		path = bytes_of_string("//anon");
	path.size = MIN(path.size, PATH_MAX - 1);
	perf_put_padded(record, path, true);
	end_record(exporter, event);
}

/* Before a process's first sample that needs it. */
static struct tracer_error *put_names_mapping(struct exporter *exporter,
					      const struct tracer_event *sample)
{
	if (map_find(&exporter->named_processes, sample->task->process->index))
		return NULL;
	if (!map_insert(&exporter->named_processes, sample->task->process->index))
		return tracer_error_nomem();
	struct buf *record = &exporter->writer.record;
	perf_record_begin(&exporter->writer, PERF_RECORD_MMAP, PERF_RECORD_MISC_USER);
	perf_put_pair(record, sample->pid, sample->tid);
	perf_put(record, EXPORT_NAMES_START);
	perf_put(record, EXPORT_NAMES_SIZE);
	perf_put(record, 0);
	perf_put_padded(record, bytes_of_string(exporter->names_path), true);
	end_record(exporter, sample);
	return NULL;
}

static void put_comm(struct exporter *exporter, const struct tracer_event *event)
{
	perf_record_begin(&exporter->writer, PERF_RECORD_COMM,
			  event->kind == EVENT_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
	perf_put_pair(&exporter->writer.record, event->pid, event->tid);
	perf_put_padded(&exporter->writer.record, bytes_of_string(tracer_event_comm(event)), true);
	end_record(exporter, event);
}

static void put_life(struct exporter *exporter, const struct tracer_event *event)
{
	bool born = event->kind == EVENT_fork;
	struct buf *record = &exporter->writer.record;
	perf_record_begin(&exporter->writer, born ? PERF_RECORD_FORK : PERF_RECORD_EXIT, 0);
	perf_put_pair(record, event->pid, born ? (uint32_t)event->fork.parent_pid : event->pid);
	perf_put_pair(record, event->tid, born ? (uint32_t)event->fork.parent_tid : event->tid);
	perf_put(record, export_pt_time(&exporter->pt, event));
	end_record(exporter, event);
}

static void put_switch(struct exporter *exporter, const struct tracer_event *event)
{
	/* PT's own are exact, and say the same. */
	if ((event->kind == EVENT_pt_switch) != exporter->pt.present)
		return;
	uint16_t misc = 0;
	if (event->kind == EVENT_switch_out || (exporter->pt.present && event->pt_switch.out))
		misc = PERF_RECORD_MISC_SWITCH_OUT;
	if (event->kind == EVENT_switch_out && event->switch_out.state == TASK_RUNNABLE)
		misc |= PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	perf_record_begin(&exporter->writer, PERF_RECORD_SWITCH, misc);
	end_record(exporter, event);
}

static void put_lost(struct exporter *exporter, const struct tracer_event *event)
{
	/* A gap in a full trace of PT gets a record of its own. */
	const char *what = reader_string(exporter->reader, (uint32_t)event->lost.what);
	bool is_pt = !strcmp(what, "pt") || !strcmp(what, "pt_data");
	if (is_pt && !(exporter->pt.config.flags & (PT_SNAPSHOT | PT_SAMPLED)))
		return;
	perf_record_begin(&exporter->writer, PERF_RECORD_LOST, 0);
	perf_put(&exporter->writer.record, perf_writer_id(&exporter->writer, 0, 0));
	perf_put(&exporter->writer.record, event->lost.count);
	end_record(exporter, event);
}

/* A frame holds an offset in a file, or an address where there is no file. */
static uint64_t find_address(const struct tracer_reader *reader, const struct process *process,
			     const struct frame *frame)
{
	const char *path = reader_string(reader, frame->object);
	uint64_t offset = frame->offset - !!(frame->flags & FRAME_RETURN);
	for (const struct mapping *mapping = process_next_mapping(process, 0); mapping;
	     mapping = process_next_mapping(process, mapping->end))
		if (mapping->prot & PROT_EXEC &&
		    offset - mapping->offset < mapping->end - mapping->start &&
		    !strcmp(mapping->object->path, path))
			return mapping->start + (frame->offset - mapping->offset);
	return frame->offset;
}

static bool add_address(struct exporter *exporter, const struct task *task, uint32_t frame_id)
{
	const struct frame *frame = reader_frame(exporter->reader, frame_id);
	if (frame->flags & FRAME_KERNEL || !task)
		return vec_push(&exporter->chain, frame->offset);
	struct map_entry *entry =
		map_insert(&exporter->addresses, (uint64_t)task->process->index << 32 | frame_id);
	if (entry && !entry->value)
		entry->value = find_address(exporter->reader, task->process, frame);
	return entry && vec_push(&exporter->chain, entry->value);
}

static bool add_names(struct exporter *exporter, const struct frame *frame, size_t limit)
{
	for (uint32_t i = 0; i < frame->name_count && (!i || exporter->chain.count < limit); i++) {
		uint64_t address = export_names_address(exporter->names, frame->names[i].function);
		if (!address || !vec_push(&exporter->chain, address))
			return false;
	}
	return exporter->chain_has_names = true;
}

static bool make_chain(struct exporter *exporter, const struct tracer_event *event, size_t limit)
{
	uint64_t context = 0;
	exporter->chain.count = 0;
	exporter->chain_has_names = false;
	struct stack_node node = { .callers = (uint32_t)event->sample.stack };
	while (node.callers && exporter->chain.count < limit) {
		node = reader_stack(exporter->reader, node.callers);
		const struct frame *frame = reader_frame(exporter->reader, node.frame);
		uint32_t flags = frame->flags;
		bool by_name = exporter->names_path && event->task &&
			       export_names_cover(exporter->reader, frame);
		uint64_t wanted = flags & FRAME_KERNEL ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
		if (!by_name && flags & (FRAME_TRUNCATED | FRAME_SOURCE))
			continue;
		if ((context != wanted && !vec_push(&exporter->chain, context = wanted)) ||
		    !(by_name ? add_names(exporter, frame, limit)
			      : add_address(exporter, event->task, node.frame)))
			return false;
	}
	return true;
}

static struct tracer_error *put_sample(struct exporter *exporter, const struct tracer_event *event)
{
	struct perf_writer *writer = &exporter->writer;
	struct buf *record = &writer->record;
	const struct map_entry *index = map_find(&exporter->event_indexes, event->sample.event);
	if (!index || !reader_selects_event(exporter->reader, event))
		return NULL;
	size_t room = PERF_RECORD_SIZE_LIMIT - SAMPLE_OVERHEAD - exporter->aux.size;
	if (!make_chain(exporter, event, room / sizeof(uint64_t)))
		return tracer_error_nomem();
	if (exporter->chain_has_names)
		TRY(put_names_mapping(exporter, event));
	const uint64_t *chain = exporter->chain.items;
	size_t count = exporter->chain.count;
	perf_record_begin(writer, PERF_RECORD_SAMPLE,
			  count && chain[0] == PERF_CONTEXT_KERNEL ? PERF_RECORD_MISC_KERNEL
								   : PERF_RECORD_MISC_USER);
	perf_put(record, perf_writer_id(writer, index->value, event->cpu));
	perf_put(record, count ? chain[1] : 0);
	perf_put_pair(record, event->pid, event->tid);
	perf_put(record, export_pt_time(&exporter->pt, event));
	perf_put(record, event->cpu == TRACER_NO_CPU ? 0 : event->cpu);
	perf_put(record, event->sample.period);
	perf_put(record, count);
	buf_put(record, chain, count * sizeof(*chain));
	if (exporter->pt.config.flags & PT_SAMPLED) {
		perf_put(record, ALIGN_UP(exporter->aux.size, sizeof(uint64_t)));
		perf_put_padded(record, buf_bytes(&exporter->aux), false);
	}
	perf_record_end(writer);
	/* Rounds bound perf's memory, but it must have seen all PT before it takes any record. */
	if (++exporter->samples % SAMPLES_PER_ROUND == 0 && !exporter->pt.present) {
		perf_record_begin(writer, PERF_USER_FINISHED_ROUND, 0);
		perf_record_end(writer);
	}
	return NULL;
}

static struct tracer_error *keep_aux(struct exporter *exporter, const struct tracer_event *event)
{
	struct bytes data = event_bytes(event, event->pt_sample.data);
	size_t size = MIN(data.size, AUX_SAMPLE_LIMIT);
	exporter->aux.size = 0;
	buf_put(&exporter->aux, data.data + data.size - size, size);
	return exporter->aux.failed ? tracer_error_nomem() : NULL;
}

static struct tracer_error *convert(void *arg, const struct tracer_event *event)
{
	struct exporter *exporter = arg;
	switch (event->kind) {
	case EVENT_sample:
		TRY(put_sample(exporter, event));
		exporter->aux.size = 0;
		break;
	case EVENT_mapping:
		if (event->mapping.prot & PROT_EXEC)
			put_mapping(exporter, event);
		break;
	case EVENT_fork:
	case EVENT_exit:
		put_life(exporter, event);
		break;
	case EVENT_thread:
	case EVENT_exec:
	case EVENT_comm:
		put_comm(exporter, event);
		break;
	case EVENT_switch_in:
	case EVENT_switch_out:
	case EVENT_pt_switch:
		put_switch(exporter, event);
		break;
	case EVENT_lost:
		put_lost(exporter, event);
		break;
	case EVENT_pt_clock:
		export_pt_observe(&exporter->pt, event);
		break;
	case EVENT_pt_data:
		return export_pt_data(&exporter->pt, &exporter->writer, event);
	case EVENT_pt_sample:
		return keep_aux(exporter, event);
	default:
		break;
	}
	return NULL;
}

static void exporter_deinit(struct exporter *exporter)
{
	perf_writer_deinit(&exporter->writer);
	export_pt_deinit(&exporter->pt);
	map_deinit(&exporter->event_indexes);
	map_deinit(&exporter->addresses);
	map_deinit(&exporter->named_processes);
	vec_deinit(&exporter->chain);
	buf_deinit(&exporter->aux);
}

struct tracer_error *perf_export(struct tracer_reader *reader, FILE *out, const char *names_path,
				 struct export_names *names)
{
	scoped(exporter_deinit) struct exporter exporter = {
		.reader = reader, .writer.cpu_count = 1, .names_path = names_path, .names = names
	};
	TRY(events_for_each_unfiltered(reader, EXPORT_KINDS, survey, &exporter));
	TRY(choose_events(&exporter));
	TRY(reader_rewind(reader));
	TRY(perf_writer_open(&exporter.writer));
	export_pt_begin(&exporter.pt, &exporter.writer);
	put_kernel_mapping(&exporter.writer);
	TRY(events_for_each_unfiltered(reader, EXPORT_KINDS, convert, &exporter));
	export_pt_finish(&exporter.pt, &exporter.writer);
	return perf_writer_finish(&exporter.writer, out);
}
