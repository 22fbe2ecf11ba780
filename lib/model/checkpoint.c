#include "base/util.h"
#include "format/encoder.h"
#include "model/mappings.h"

static void add_task(struct encoder *encoder, const struct task *task, struct tracer_event event)
{
	event.kind = EVENT_thread;
	event.cpu = task->cpu;
	event.heap = (const unsigned char *)task->comm;
	event.thread = (struct event_thread){
		.start_ns = task->start_ns,
		.parent_pid = task->process->parent_pid,
		.exec_count = task->process->exec_count,
		.state = task->state,
		.state_since_ns = task->state_since,
		.comm = field_span(0, strlen(task->comm)),
	};
	encoder_add(encoder, &event);
}

static void add_process(struct encoder *encoder, const struct process *process,
			struct tracer_event event, struct buf *heap)
{
	event.kind = EVENT_command;
	event.heap = (const unsigned char *)process->argv;
	event.command.argv = field_span(0, process->argv_size);
	encoder_add(encoder, &event);

	event.kind = EVENT_mapping;
	for (const struct mapping *mapping = process_next_mapping(process, 0); mapping;
	     mapping = process_next_mapping(process, mapping->end)) {
		const struct object *object = mapping->object;
		heap->size = 0;
		event.mapping = (struct event_mapping){
			.start = mapping->start,
			.size = mapping->end - mapping->start,
			.offset = mapping->offset,
			.prot = mapping->prot,
			.flags = mapping->flags,
			.device = object->device,
			.inode = object->inode,
			.generation = object->generation,
			.path = field_append(heap, bytes_of_string(object->path)),
		};
		event.mapping.build_id = field_append(
			heap, (struct bytes){ object->build_id, object->build_id_size });
		event.heap = heap->data;
		encoder_add(encoder, &event);
	}
}

static int compare_tasks(const void *left, const void *right)
{
	const struct task *a = *(struct task *const *)left, *b = *(struct task *const *)right;
	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	return (a->tid > b->tid) - (a->tid < b->tid);
}

struct tracer_error *model_checkpoint(struct model *model, struct encoder *encoder, uint64_t time)
{
	model_settle(model);
	objects_prune(model);
	scoped_vec VEC(struct task *) tasks = { 0 };
	map_for_each(&model->tasks, entry)
		if (!vec_push(&tasks, entry->pointer))
			return tracer_error_nomem();
	vec_sort(&tasks, compare_tasks);

	scoped(buf_deinit) struct buf heap = { 0 };
	const struct process *restated = NULL;
	vec_for_each(&tasks, slot) {
		const struct task *task = *slot;
		struct tracer_event event = {
			.time = time,
			.flags = EVENT_CHECKPOINT,
			.cpu = TRACER_NO_CPU,
			.pid = task->pid,
			.tid = task->tid,
		};
		add_task(encoder, task, event);
		if (task->process != restated && task->process == model_process(model, task->pid))
			add_process(encoder, restated = task->process, event, &heap);
	}
	return heap.failed ? tracer_error_nomem() : NULL;
}
