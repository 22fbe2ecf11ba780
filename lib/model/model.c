#include "model/model.h"

#include <sys/mman.h>

#include "base/util.h"
#include "model/mappings.h"

static void process_free(struct process *process)
{
	mappings_clear(process);
	free(process->argv);
	free(process);
}

static struct process *process_create(struct model *model, uint32_t pid)
{
	struct process *process = calloc(1, sizeof(*process));
	struct map_entry *entry = NULL;
	if (!process ||
	    (model->keep_history &&
	     !vec_reserve(&model->all_processes, model->process_count + 1)) ||
	    !(entry = map_insert(&model->processes, pid))) {
		free(process);
		return NULL;
	}
	if (model->keep_history)
		model->all_processes.items[model->all_processes.count++] = process;
	entry->pointer = process;
	process->pid = pid;
	process->index = model->process_count++;
	process->revision = ++model->revision;
	return process;
}

static void process_leave(struct model *model, struct process *process)
{
	if (--process->threads)
		return;
	if (model_process(model, process->pid) == process)
		map_remove(&model->processes, process->pid);
	mappings_clear(process);
	process->revision = ++model->revision;
	if (!model->keep_history)
		process_free(process);
}

static void task_set_state(struct task *task, enum task_state state, uint64_t time)
{
	task->previous_state = task->state;
	task->previous_since = task->state_since;
	task->state = state;
	task->state_since = time;
}

static void task_remove(struct model *model, struct task *task)
{
	map_remove(&model->tasks, task->tid);
	model->last_task = NULL;
	if (task->state != TASK_GONE)
		task_set_state(task, TASK_GONE, task->state_since);
	if (model->on_task_end) {
		struct tracer_error *err = model->on_task_end(model->task_end_arg, task);
		if (err) {
			tracer_error_destroy(model->task_end_error);
			model->task_end_error = err;
		}
	}
	process_leave(model, task->process);
	if (!model->keep_history)
		free(task);
}

/* Any task that still has the tid missed its exit. */
static struct task *task_create(struct model *model, const struct tracer_event *event,
				bool new_process)
{
	struct task *stale = model_task(model, event->tid);
	if (stale)
		task_remove(model, stale);
	scoped_free struct task *task = calloc(1, sizeof(*task));
	if (!task ||
	    (model->keep_history && !vec_reserve(&model->all_tasks, model->task_count + 1)))
		return NULL;
	struct process *process = new_process ? NULL : model_process(model, event->pid);
	if (!process && !(process = process_create(model, event->pid)))
		return NULL;
	process->threads++;
	struct map_entry *entry = map_insert(&model->tasks, event->tid);
	if (!entry) {
		process_leave(model, process);
		return NULL;
	}
	*task = (struct task){
		.pid = event->pid,
		.tid = event->tid,
		.index = model->task_count++,
		.cpu = TRACER_NO_CPU,
		.previous_cpu = TRACER_NO_CPU,
		.process = process,
		.state_since = event->time,
	};
	if (model->keep_history)
		model->all_tasks.items[model->all_tasks.count++] = task;
	return entry->pointer = take_ptr(task);
}

static struct task *task_find(struct model *model, const struct tracer_event *event)
{
	struct task *task = model_task(model, event->tid);
	return task && task->pid == event->pid ? task : task_create(model, event, false);
}

static void task_set_comm(struct task *task, const struct tracer_event *event, uint64_t field)
{
	bytes_to_string(event_bytes(event, field), task->comm, sizeof(task->comm));
}

static bool process_set_argv(struct process *process, struct bytes argv)
{
	char *copy = malloc(argv.size + 1);
	if (!copy)
		return false;
	bytes_to_string(argv, copy, argv.size + 1);
	free(process->argv);
	process->argv = copy;
	/* The last argument may have been cut. */
	process->argv_size = argv.size + (argv.size && argv.data[argv.size - 1]);
	bytes_to_string(command_line_title(argv), process->title, sizeof(process->title));
	return true;
}

const char *task_title(const struct task *task)
{
	const char *title = task->process->title;
	bool applies = task->tid == task->pid || !strncmp(title, task->comm, strlen(task->comm));
	return *title && applies ? title : NULL;
}

const char *task_program(const struct task *task)
{
	const struct process *process = task->process;
	const char *comm = task->comm;
	bool says_nothing = !strcmp(comm, "MainThread") || !strcmp(comm, "node-MainThread");
	return says_nothing && process->argv && *basename(process->argv) ? basename(process->argv)
									 : comm;
}

/* It was read from outside, and the process may have gone since. */
static bool apply_title(struct model *model, const struct tracer_event *event)
{
	struct process *process = model_process(model, event->pid);
	return !process || process_set_argv(process, event_bytes(event, event->title.title));
}

static struct task *apply_task(struct model *model, const struct tracer_event *event)
{
	struct task *task = task_find(model, event);
	if (task && task->start_ns && task->start_ns != event->thread.start_ns)
		task = task_create(model, event, false);
	if (!task)
		return NULL;
	const struct event_thread *info = &event->thread;
	task->start_ns = info->start_ns;
	task_set_comm(task, event, info->comm);
	task->process->parent_pid = (uint32_t)info->parent_pid;
	task->process->exec_count = (uint32_t)info->exec_count;
	/* At the attach, a switch can come first, and knows better. */
	if (task->state == TASK_UNKNOWN || event->flags & EVENT_CHECKPOINT) {
		task->state = info->state < TASK_GONE ? info->state : TASK_UNKNOWN;
		task->state_since = MIN(info->state_since_ns ?: event->time, event->time);
		task->cpu = event->cpu;
	}
	return task;
}

static struct task *apply_fork(struct model *model, const struct tracer_event *event)
{
	bool new_process = event->pid == event->tid;
	struct task *task = task_create(model, event, new_process);
	if (!task)
		return NULL;
	task->start_ns = event->fork.start_ns;
	task_set_comm(task, event, event->fork.comm);
	task_set_state(task, TASK_RUNNABLE, event->time);
	if (!new_process)
		return task;
	struct process *child = task->process;
	const struct process *parent = model_process(model, (uint32_t)event->fork.parent_pid);
	child->parent_pid = (uint32_t)event->fork.parent_pid;
	if (!parent || parent == child)
		return task;
	struct bytes argv = { (const unsigned char *)parent->argv, parent->argv_size };
	if (!process_set_argv(child, argv) || !mappings_copy(child, parent, 0))
		return NULL;
	/* It may set its own at once, so it has none until that has been read. */
	*child->title = 0;
	return task;
}

static struct task *apply_exec(struct model *model, const struct tracer_event *event)
{
	struct task *task = task_find(model, event);
	if (!task)
		return NULL;
	/* A thread that execs takes over the leader's tid. */
	struct task *before = model_task(model, (uint32_t)event->exec.old_tid);
	if (before && before != task && before->pid == task->pid) {
		task_set_state(before, TASK_GONE, event->time);
		task_remove(model, before);
		task_set_state(task, TASK_RUNNING, event->time);
	}
	struct process *old = task->process, *process = process_create(model, event->pid);
	if (!process)
		return NULL;
	process->parent_pid = old->parent_pid;
	process->exec_count = old->exec_count + 1;
	process->threads = 1;
	task->process = process;
	task_set_comm(task, event, event->exec.comm);
	bool copied = mappings_copy(process, old, event->exec.began_ns ?: UINT64_MAX);
	process_leave(model, old);
	return copied && process_set_argv(process, event_bytes(event, event->exec.argv)) ? task
											 : NULL;
}

static bool apply_mapping(struct model *model, struct process *process,
			  const struct tracer_event *event)
{
	struct mapping mapping = {
		.start = event->mapping.start,
		.end = event->mapping.start + event->mapping.size,
		.offset = event->mapping.offset,
		.since = event->time,
		.prot = (uint32_t)event->mapping.prot,
		.flags = (uint32_t)event->mapping.flags,
		.object = objects_find(model, event),
	};
	process->revision = ++model->revision;
	return mapping.object && mappings_insert(process, &mapping);
}

/* The kernel announces the result of every other call of the family with a mapping event. */
static bool apply_mmap(struct model *model, struct process *process,
		       const struct tracer_event *event)
{
	const struct event_mmap *call = &event->mmap;
	if (call->op != MMAP_OP_MUNMAP && call->op != MMAP_OP_MREMAP)
		return true;
	process->revision = ++model->revision;
	/* Another thread can map the freed range again before this call has returned. */
	uint64_t began = event->time - MIN(call->duration_ns, event->time);
	uint64_t end = call->addr + ALIGN_UP(call->size, model_page_size(model));
	if (call->op == MMAP_OP_MUNMAP)
		return mappings_remove(process, call->addr, end, began);

	const struct mapping *old = process_mapping(process, call->old_addr);
	if (!old || old->since > began)
		return true;
	struct mapping moved = *old;
	moved.offset += call->old_addr - old->start;
	moved.start = call->addr;
	moved.end = end;
	moved.since = event->time;
	uint64_t old_end = call->old_addr + ALIGN_UP(call->old_size, model_page_size(model));
	return (call->flags & MREMAP_DONTUNMAP ||
		mappings_remove(process, call->old_addr, old_end, began)) &&
	       mappings_insert(process, &moved);
}

static void apply_thinned(struct task *task, const struct tracer_event *event)
{
	const struct event_thinned_switches *thinned = &event->thinned_switches;
	if (thinned->state == TASK_UNKNOWN)
		task_set_state(task, TASK_UNKNOWN, event->time);
	/* A switch can come first, and knows better. */
	else if (thinned->state < TASK_GONE && task->state == TASK_UNKNOWN)
		task_set_state(task, thinned->state, MIN(thinned->state_since_ns, event->time));
}

static bool apply_to_task(struct model *model, struct task *task, const struct tracer_event *event)
{
	switch (event->kind) {
	case EVENT_command:
		return process_set_argv(task->process, event_bytes(event, event->command.argv));
	case EVENT_comm:
		task_set_comm(task, event, event->comm.comm);
		break;
	case EVENT_exit:
	case EVENT_drop:
		task_set_state(task, TASK_GONE, event->time);
		model->exited = task;
		break;
	case EVENT_mapping:
		return model->ignores_mappings || apply_mapping(model, task->process, event);
	case EVENT_mmap:
		return model->ignores_mappings || apply_mmap(model, task->process, event);
	case EVENT_switch_in:
		task_set_state(task, TASK_RUNNING, event->time);
		task->previous_cpu = task->cpu;
		task->cpu = event->cpu;
		break;
	case EVENT_switch_out:
		task_set_state(task,
			       event->switch_out.state == TASK_RUNNABLE ? TASK_RUNNABLE
									: TASK_BLOCKED,
			       event->time);
		break;
	case EVENT_wakeup:
		/* A thread can be woken while it is still on its way to sleep, and then stays on.
		 */
		task_set_state(task, task->state == TASK_RUNNING ? TASK_RUNNING : TASK_RUNNABLE,
			       event->time);
		break;
	case EVENT_thinned_switches:
		apply_thinned(task, event);
		break;
	default:
		break;
	}
	return true;
}

/* A mapping belongs to a process, and may name a thread that is not followed, or is gone. */
static struct task *any_thread(struct model *model, const struct tracer_event *event)
{
	struct task *task = model_task(model, event->tid) ?: model_task(model, event->pid);
	if (task && task->pid == event->pid)
		return task;
	if (model_process(model, event->pid))
		map_for_each(&model->tasks, entry)
			if (((struct task *)entry->pointer)->pid == event->pid)
				return entry->pointer;
	return task_find(model, event);
}

void model_settle(struct model *model)
{
	if (model->exited)
		task_remove(model, take_ptr(model->exited));
}

/* Not inlined, so that the common case below saves no registers. */
static __attribute__((noinline)) struct tracer_error *
model_change(struct model *model, struct tracer_event *event, bool changes)
{
	model_settle(model);
	struct task *task;
	event->task = NULL;
	if (event->kind == EVENT_title && !apply_title(model, event))
		return tracer_error_nomem();
	if (!event->tid)
		return take_ptr(model->task_end_error);
	if (event->kind == EVENT_thread)
		task = apply_task(model, event);
	else if (event->kind == EVENT_fork)
		task = apply_fork(model, event);
	else if (event->kind == EVENT_exec)
		task = apply_exec(model, event);
	else if (event->kind == EVENT_mapping || event->kind == EVENT_command)
		task = any_thread(model, event);
	else
		task = task_find(model, event);
	if (!task || (changes && !apply_to_task(model, task, event)))
		return tracer_error_nomem();
	event->task = model->last_task = task;
	return take_ptr(model->task_end_error);
}

struct tracer_error *model_apply(struct model *model, struct tracer_event *event)
{
	struct task *task = model->last_task;
	bool changes = MODEL_KINDS & KIND_BIT(event->kind);
	if (changes || model->exited || !task || task->tid != event->tid || task->pid != event->pid)
		return model_change(model, event, changes);
	event->task = task;
	return NULL;
}

void model_deinit(struct model *model)
{
	bool keep_history = model->keep_history;
	if (!keep_history) {
		map_for_each(&model->tasks, entry) {
			struct task *task = entry->pointer;
			if (!--task->process->threads)
				process_free(task->process);
			free(task);
		}
	}
	vec_for_each(&model->all_tasks, task)
		free(*task);
	vec_for_each(&model->all_processes, process)
		process_free(*process);
	vec_deinit(&model->all_tasks);
	vec_deinit(&model->all_processes);
	map_deinit(&model->tasks);
	map_deinit(&model->processes);
	objects_clear(model);
	tracer_error_destroy(model->task_end_error);
	*model = (struct model){ .keep_history = keep_history };
}
