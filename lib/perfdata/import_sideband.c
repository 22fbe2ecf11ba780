/* The records about tasks, mappings, switches and losses. */
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "perfdata/importer.h"

static void take_ids(struct cursor *cur, struct perf_sample *sample)
{
	sample->pid = cursor_u32(cur);
	sample->tid = cursor_u32(cur);
}

static struct bytes take_text(struct cursor *cur)
{
	return perf_text(cursor_take(cur, cursor_left(cur)));
}

/* What only MMAP2 has. Returns the build id, if it has that in place of the inode. */
static struct bytes take_identity(struct cursor *cur, uint16_t misc, struct event_mapping *mapping)
{
	struct bytes build_id = bytes_of_string("");
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t size = (uint8_t)cursor_u32(cur);
		build_id = cursor_take(cur, PERF_BUILD_ID_SIZE);
		build_id.size = MIN(build_id.size, size);
	} else {
		uint32_t device_major = cursor_u32(cur);
		mapping->device = makedev(device_major, cursor_u32(cur));
		mapping->inode = cursor_u64(cur);
		mapping->generation = cursor_u64(cur);
	}
	mapping->prot = cursor_u32(cur);
	mapping->flags = cursor_u32(cur);
	return build_id;
}

static struct tracer_error *take_mapping(struct importer *importer,
					 const struct perf_record *record, struct cursor *cur,
					 struct perf_sample *sample)
{
	take_ids(cur, sample);
	struct tracer_event event = import_event(importer, EVENT_mapping, sample);
	struct event_mapping *mapping = &event.mapping;
	mapping->start = cursor_u64(cur);
	mapping->size = cursor_u64(cur);
	mapping->offset = cursor_u64(cur);
	struct bytes build_id = bytes_of_string("");
	if (record->type == PERF_RECORD_MMAP2)
		build_id = take_identity(cur, record->misc, mapping);
	if (!(record->misc & PERF_RECORD_MISC_MMAP_DATA))
		mapping->prot |= PROT_READ | PROT_EXEC;
	struct bytes path = take_text(cur);
	event.tid = event.tid ?: event.pid;
	/* The kernel and its modules are one object, which is found by address. */
	if (cur->failed || !event.pid || mapping->start + mapping->size <= mapping->start)
		return NULL;
	if (bytes_equal(path, bytes_of_string("//anon")))
		path = bytes_of_string("[anon]");
	if (bytes_equal(path, bytes_of_string(VDSO_OBJECT)))
		mapping->offset = 0;
	mapping->path = field_append(&importer->heap, path);
	mapping->build_id =
		field_append(&importer->heap,
			     build_id.size ? build_id : perf_meta_build_id(importer->meta, path));
	TRY(import_add(importer, &event));
	const struct mapping *added = process_mapping(event.task->process, mapping->start);
	return added && added->prot & PROT_EXEC ? import_pt_object(importer, added->object) : NULL;
}

static struct tracer_error *take_comm(struct importer *importer, const struct perf_record *record,
				      struct cursor *cur, struct perf_sample *sample)
{
	take_ids(cur, sample);
	bool exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
	struct tracer_event event = import_event(importer, exec ? EVENT_exec : EVENT_comm, sample);
	uint64_t comm = field_append(&importer->heap, take_text(cur));
	if (exec)
		event.exec = (struct event_exec){ .old_tid = event.tid, .comm = comm };
	else
		event.comm.comm = comm;
	map_remove(&importer->exited, event.tid);
	return cur->failed || !event.tid ? NULL : import_add(importer, &event);
}

static struct tracer_error *take_fork(struct importer *importer, const struct perf_record *record,
				      struct cursor *cur, struct perf_sample *sample)
{
	sample->pid = cursor_u32(cur);
	uint32_t parent_pid = import_id(cursor_u32(cur));
	sample->tid = cursor_u32(cur);
	uint32_t parent_tid = import_id(cursor_u32(cur));
	/* perf also makes up a fork, with no time, for each thread that was already there. */
	bool existed = !cursor_u64(cur) || record->misc & PERF_RECORD_MISC_FORK_EXEC;
	struct tracer_event event =
		import_event(importer, existed ? EVENT_thread : EVENT_fork, sample);
	const struct task *namesake =
		model_task(&importer->model, existed ? event.tid : parent_tid);
	uint64_t comm =
		field_append(&importer->heap, bytes_of_string(namesake ? namesake->comm : ""));
	if (existed) {
		const struct process *process = model_process(&importer->model, event.pid);
		event.thread.parent_pid = process ? process->parent_pid : parent_pid;
		event.thread.comm = comm;
	} else {
		event.fork = (struct event_fork){ event.time, parent_pid, parent_tid, comm };
	}
	map_remove(&importer->exited, event.tid);
	return cur->failed || !event.tid ? NULL : import_add(importer, &event);
}

static struct tracer_error *take_exit(struct importer *importer, struct cursor *cur,
				      struct perf_sample *sample)
{
	sample->pid = (uint32_t)cursor_u64(cur);
	sample->tid = cursor_u32(cur);
	const struct task *task = model_task(&importer->model, sample->tid);
	/* An old kernel reports an exit once for each event. */
	if (!task || task->state == TASK_GONE || cur->failed)
		return NULL;
	struct map_entry *entry = map_insert(&importer->exited, sample->tid);
	if (!entry ||
	    !(entry->value = intern_add(&importer->comms, task->comm, strlen(task->comm))))
		return tracer_error_nomem();
	struct tracer_event event = import_event(importer, EVENT_exit, sample);
	return import_add(importer, &event);
}

static struct tracer_error *take_switch(struct importer *importer, const struct perf_record *record,
					const struct perf_sample *sample)
{
	bool out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
	struct tracer_event event =
		import_event(importer, out ? EVENT_switch_out : EVENT_switch_in, sample);
	if (out)
		event.switch_out.state = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
						 ? TASK_RUNNABLE
						 : TASK_BLOCKED;
	if (event.tid && !map_find(&importer->exited, event.tid))
		TRY(import_add(importer, &event));
	return import_pt_switch(importer, sample, out);
}

static struct tracer_error *take_lost(struct importer *importer, const struct perf_record *record,
				      struct cursor *cur, const struct perf_sample *sample)
{
	if (record->type == PERF_RECORD_LOST) {
		cursor_u64(cur);
		uint64_t count = cursor_u64(cur);
		importer->lost += count;
		return import_lost(importer, sample, count, "sample", IMPORT_LOSS_CURE);
	}
	if (!sample->time && sample->event && sample->event->attr.read_format & PERF_READ_LOST) {
		importer->lost_by_counters += cursor_u64(cur);
		return NULL;
	}
	return import_lost(importer, sample, cursor_u64(cur), "sample",
			   "the CPU dropped precise samples; give `perf record` a longer period");
}

static const char *unused_name(uint32_t type)
{
	switch (type) {
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		return "throttling records";
	case PERF_RECORD_READ:
		return "counter readings";
	case PERF_RECORD_NAMESPACES:
		return "namespace records";
	case PERF_RECORD_KSYMBOL:
	case PERF_RECORD_BPF_EVENT:
		return "records of BPF and other generated kernel code";
	case PERF_RECORD_CGROUP:
		return "cgroup records";
	case PERF_RECORD_TEXT_POKE:
		return "changes to the kernel's code";
	default:
		return "records of unknown types";
	}
}

struct tracer_error *import_sideband(struct importer *importer, const struct perf_record *record,
				     struct perf_sample *sample)
{
	struct cursor cur = cursor_of(record->body);
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return take_mapping(importer, record, &cur, sample);
	case PERF_RECORD_COMM:
		return take_comm(importer, record, &cur, sample);
	case PERF_RECORD_FORK:
		return take_fork(importer, record, &cur, sample);
	case PERF_RECORD_EXIT:
		return take_exit(importer, &cur, sample);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return take_switch(importer, record, sample);
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		return take_lost(importer, record, &cur, sample);
	case PERF_RECORD_ITRACE_START:
		take_ids(&cur, sample);
		return import_pt_switch(importer, sample, false);
	case PERF_RECORD_AUX:
		return import_pt_status(importer, &cur, sample);
	default:
		return import_unused(importer, unused_name(record->type));
	}
}
