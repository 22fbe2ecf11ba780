/*
 * To the kernel, a program under Valgrind is Valgrind. So its events about such a process are
 * hidden, and the tool's are emitted in their place.
 */
#include <sys/mman.h>

#include "shared/record.h"
#include "syscall/table.h"
#include "writer/modules/insn/insn.h"

#define TOOL_KINDS                                                               \
	(KIND_BIT(EVENT_exec) | KIND_BIT(EVENT_mapping) | KIND_BIT(EVENT_mmap) | \
	 KIND_BIT(EVENT_syscall) | KIND_BIT(EVENT_signal))

/* Only the kernel can say which file a path stood for, and so which names are right. */
static void file_remember(struct insn_state *state, const struct tracer_event *event)
{
	struct bytes path = event_bytes(event, event->mapping.path);
	uint32_t id = intern_add(&state->paths, path.data, path.size);
	struct object *file = object_create(path, event_bytes(event, event->mapping.build_id));
	if (!id || !file || !vec_ensure(&state->files, id)) {
		object_put(file);
		return writer_fail(state->writer, tracer_error_nomem());
	}
	file->device = event->mapping.device;
	file->inode = event->mapping.inode;
	file->generation = event->mapping.generation;
	object_put(state->files.items[id - 1]);
	state->files.items[id - 1] = file;
}

static void file_identify(struct insn_state *state, struct tracer_event *event)
{
	struct event_mapping *mapping = &event->mapping;
	struct bytes path = event_bytes(event, mapping->path);
	uint32_t id = intern_find(&state->paths, path.data, path.size);
	const struct object *file =
		id && id <= state->files.count ? state->files.items[id - 1] : NULL;
	mapping->device = file ? file->device : 0;
	mapping->inode = file ? file->inode : 0;
	mapping->generation = file ? file->generation : 0;
	mapping->path = field_append(&state->heap, path);
	mapping->build_id = 0;
	if (file)
		mapping->build_id = field_append(
			&state->heap, (struct bytes){ file->build_id, file->build_id_size });
	event->heap = state->heap.data;
}

static void exec_complete(struct insn_state *state, struct insn_process *process,
			  struct tracer_event *event)
{
	struct event_exec *exec = &event->exec;
	struct bytes path = event_bytes(event, exec->path);
	const unsigned char *slash = memrchr(path.data, '/', path.size);
	size_t directory = slash ? (size_t)(slash + 1 - path.data) : 0;
	exec->comm = field_span((exec->path >> 32) + directory,
				MIN(path.size - directory, COMM_SIZE - 1));
	exec->old_tid = process->exec_tid ?: event->tid;
	process->unflushed = true;
}

static struct insn_process *writing_process(struct insn_state *state, const struct record *record)
{
	return map_get(&state->processes, insn_writer_ids(state, record) >> 32);
}

void insn_on_event(struct writer *writer, void *arg, const struct record *record)
{
	struct insn_state *state = arg;
	struct insn_process *process = writing_process(state, record);
	struct tracer_event event;
	if (!process || !process->hosted || !insn_unwrap(state, record, TOOL_KINDS, &event))
		return insn_count_malformed(state);

	/* The program chose these, and must not pass them off as ids. */
	for (uint32_t mask = record_layout(event.kind)->strings; mask;) {
		__u64 *field = &event.fields[mask_pop(&mask)];
		*field = encoder_string(writer_encoder(writer), event_bytes(&event, *field));
	}
	state->heap.size = 0;
	if (event.kind == EVENT_exec) {
		exec_complete(state, process, &event);
	} else if (event.kind == EVENT_mapping) {
		file_identify(state, &event);
	} else if (event.kind == EVENT_syscall) {
		const struct syscall_info *info = syscall_info((uint32_t)event.syscall.nr);
		if (!info || info->path_arg < 0)
			event.syscall.path = 0;
		process->unflushed = true;
	}
	if (state->heap.failed)
		return writer_fail(writer, tracer_error_nomem());
	state->emitting_own = true;
	writer_emit(writer, &event);
	state->emitting_own = false;
}

void insn_on_flushed(struct writer *writer, void *arg, const struct record *record)
{
	struct insn_state *state = arg;
	struct insn_process *process = writing_process(state, record);
	if (process)
		process->unflushed = false;
}

/* Gives whether the exec is of a program, and not of Valgrind on its behalf. */
static bool exec_screen(struct insn_state *state, const struct tracer_event *event)
{
	struct bytes path = event_bytes(event, event->exec.path);
	const struct insn_process *old = map_get(&state->processes, event->pid);
	bool was_hosted = old && old->hosted;
	insn_process_forget(state, event->pid);
	if (state->hosting &&
	    bytes_equal(event_bytes(event, event->exec.comm), bytes_of_string(INSN_TOOL_NAME))) {
		struct insn_process *process = insn_process(state, event->pid);
		if (process)
			*process =
				(struct insn_process){ .hosted = true,
						       .exec_tid = (uint32_t)event->exec.old_tid };
		return false;
	}
	if (was_hosted && state->insns_left)
		writer_warn(state->writer,
			    "the instructions of %.*s (pid %u) are not traced: Valgrind cannot run "
			    "a program that is 32-bit, unreadable or privileged",
			    (int)path.size, path.data, event->pid);
	return true;
}

static void fork_notice(struct insn_state *state, const struct tracer_event *event)
{
	if (event->pid != event->tid)
		return;
	const struct insn_process *parent = map_get(&state->processes, event->fork.parent_pid);
	bool hosted = parent && parent->hosted;
	insn_process_forget(state, event->pid);
	struct insn_process *child = hosted ? insn_process(state, event->pid) : NULL;
	if (child)
		child->hosted = child->unflushed = true;
}

static void exit_notice(struct insn_state *state, const struct insn_process *known,
			const struct tracer_event *event)
{
	const struct process *process = model_process(writer_model(state->writer), event->pid);
	if (process && process->threads > 1)
		return;
	if (known->unflushed && state->insns_left)
		writer_lost(state->writer, "insn_run",
			    "a process was killed before it wrote its last instructions", 1);
	insn_process_forget(state, event->pid);
}

bool insn_screen(struct writer *writer, void *arg, struct tracer_event *event)
{
	struct insn_state *state = arg;
	struct insn_process *process = map_get(&state->processes, event->pid);
	if (process && event->kind == EVENT_mapping && event->mapping.prot & PROT_EXEC)
		process->globals_epoch = 0;
	if (state->emitting_own)
		return true;
	switch (event->kind) {
	case EVENT_exec:
		return exec_screen(state, event);
	case EVENT_fork:
		fork_notice(state, event);
		return true;
	case EVENT_exit:
		if (process)
			exit_notice(state, process, event);
		return true;
	default:
		if (process && process->hosted && event->kind == EVENT_mapping)
			file_remember(state, event);
		return !process || !process->hosted;
	}
}
