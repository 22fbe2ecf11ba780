#include "runtime_rig.h"

#include <sys/mman.h>

#include "arch/x86_64/parts.h"
#include "fuzz.h"
#include "runtimes/chain/machine.h"

#define PID 1

ssize_t __real_pread(int fd, void *ret, size_t size, off_t offset);
ssize_t __wrap_pread(int fd, void *ret, size_t size, off_t offset);

/* The process has no descriptor. */
ssize_t __wrap_pread(int fd, void *ret, size_t size, off_t offset)
{
	if (fd >= 0)
		return __real_pread(fd, ret, size, offset);
	return rig_read((uint64_t)offset, ret, size) ? (ssize_t)size : -1;
}

void rig_add(struct rig *rig, struct rig_record record, struct bytes bytes)
{
	static uint64_t inode; /* A new one each time, since an inspector remembers a bad file. */
	struct tracer_event event = { .kind = EVENT_mapping, .pid = PID, .tid = PID };
	if (record.kind == RIG_MAPPING) {
		event.mapping =
			(struct event_mapping){ .start = record.address,
						.size = record.length,
						.prot = PROT_EXEC,
						.inode = ++inode,
						.path = field_span(0, MIN(bytes.size, KIB)) };
		event.heap = bytes.data;
		fuzz_must(model_apply(&rig->model, &event));
	} else if (record.kind == RIG_REGISTERS) {
		memcpy(rig->snapshot.registers, bytes.data,
		       MIN(bytes.size, sizeof(rig->snapshot.registers)));
		rig->thread_pointer = record.address;
	} else if (record.kind == RIG_STACK) {
		rig->stack = (struct stack_piece){ record.address, bytes };
	} else if (record.kind == RIG_PART) {
		fuzz_require(vec_push(&rig->parts, fuzz_copy(bytes)));
	} else if (record.kind == RIG_NOTE) {
		fuzz_require(vec_push(&rig->notes, fuzz_copy(bytes)));
	} else if (record.kind == RIG_FILE) {
		rig->file = bytes;
	} else if (record.kind == RIG_FORK) {
		rig->forks = true;
	}
}

static void host_set_plan(struct runtime_process *process, const struct runtime_plan *plan)
{
	((struct rig *)process->host)->plan = *plan;
}

static int host_open(struct runtime_host *host, const struct object *object)
{
	return fuzz_file(((struct rig *)host)->file);
}

static void host_name_late(struct runtime_process *process, struct bytes names)
{
	fuzz_touch(names);
}

static void host_warn(struct runtime_host *host, const char *text)
{
	fprintf(stderr, "%s\n", text);
}

/* One for all inputs: making it would take longer than a walk. No file has unwind tables. */
static struct runtime_stack *stack_emptied(void)
{
	static struct inspector *inspector;
	static struct code_map *code;
	static struct unwinder *unwinder;
	static struct runtime_stack *stack;
	if (!stack) {
		fuzz_must(inspector_create(&(struct inspector_options){ 0 }, &inspector));
		fuzz_must(code_map_create(inspector, &code));
		fuzz_must(unwinder_create(code, &unwinder));
		fuzz_require(stack = runtime_stack_create(unwinder));
	}
	code_map_trim(code);
	return stack;
}

static void frames_check(void *arg, const char *state, const struct unwound_frame *frames,
			 size_t count)
{
	struct rig *rig = arg;
	fuzz_require(count <= USER_DEPTH_LIMIT + 1);
	for (size_t i = 0; i < count; i++) {
		if (!(frames[i].key.flags & FRAME_SOURCE))
			continue;
		fuzz_touch(bytes_of_string(frames[i].object->function));
		fuzz_touch(bytes_of_string(frames[i].object->path));
		rig->named++;
	}
	rig->named += state && count;
}

/* Does what BPF would with a plan that is a program for wire/chain.h. */
static void plan_follow(struct rig *rig, struct runtime_process *runtime,
			const struct runtime_capture *capture, chain_rows *rows)
{
	struct chain_program program = { .count = CHAIN_PROGRAM_LIMIT };
	scoped(map_deinit) struct map memo = { 0 };
	if (!rig->plan.runtime || rig->plan.runtime == RUNTIME_GO)
		return;
	memcpy(program.instructions, rig->plan.data, sizeof(program.instructions));
	chain_run(&program, runtime, capture, &memo, rig->ops->note, runtime->state, rows);
}

static void thread_walk(struct rig *rig, struct runtime_stack *stack, const struct process *process,
			struct runtime_process *runtime, bool asleep)
{
	struct runtime_capture capture = {
		.time = now_ns(),
		.tid = PID,
		.thread_pointer = rig->thread_pointer,
		.tls_base = rig->thread_pointer,
		.asleep = asleep,
		.snapshot = &rig->snapshot,
		.parts_runtime = rig->ops->id,
	};
	scoped_vec chain_rows rows = { 0 };
	if (!asleep)
		plan_follow(rig, runtime, &capture, &rows);
	struct bytes found = { (const void *)rows.items, rows.count * sizeof(*rows.items) };
	capture.parts = rig->parts.count ? rig->parts.items : &found;
	capture.part_count = asleep ? 0 : rig->parts.count ?: !!rows.count;
	size_t count;
	const struct unwound_frame *frames = runtime_stack_walk(
		stack, process, &(struct runtime_set){ { runtime }, 1 }, &capture, &count);
	frames_check(rig, NULL, frames, count);
	if (rig->ops->awaited_lock)
		rig->ops->awaited_lock(runtime, runtime->state, &capture,
				       &(struct awaited_lock){ 0 });
}

#define each_mapping(process, mapping)                                                  \
	for (const struct mapping *mapping = process_next_mapping(process, 0); mapping; \
	     mapping = process_next_mapping(process, mapping->end))

static void runtime_exercise(struct rig *rig, const struct process *process,
			     struct runtime_process *runtime, struct runtime_process *parent)
{
	const struct runtime_ops *ops = rig->ops;
	struct runtime_stack *stack = stack_emptied();
	runtime_process_attach(runtime, parent);
	if (runtime->status != RUNTIME_ATTACHED)
		return;
	each_mapping(process, mapping) runtime_process_show(runtime, mapping);
	vec_for_each(&rig->notes, note)
		if (ops->note)
			ops->note(runtime, runtime->state, *note);
	thread_walk(rig, stack, process, runtime, false);
	if (ops->poll)
		ops->poll(runtime, runtime->state);
	thread_walk(rig, stack, process, runtime, true);
	if (ops->list_tasks && !parent)
		runtime_tasks_list(stack, process, runtime, frames_check, rig);
}

static void processes_run(struct rig *rig, const struct process *process, struct object *object)
{
	struct runtime_process *runtimes[2] = { NULL };
	for (size_t i = 0; i <= rig->forks; i++) {
		struct runtime_process settings = { rig->ops, &rig->host, object, .pid = PID,
						    .memory_fd = -1 };
		fuzz_require(runtimes[i] = runtime_process_create(&settings));
		runtime_exercise(rig, process, runtimes[i], i ? runtimes[0] : NULL);
	}
	runtime_process_destroy(runtimes[1]);
	runtime_process_forget(runtimes[0]);
	function_table_clear(&rig->host.functions);
	if (runtimes[0]->status == RUNTIME_ATTACHED)
		thread_walk(rig, stack_emptied(), process, runtimes[0], false);
	runtime_process_destroy(runtimes[0]);
}

size_t rig_run(struct rig *rig)
{
	rig->host.read_file = runtime_read;
	rig->host.set_plan = host_set_plan;
	rig->host.open = host_open;
	rig->host.name_late = host_name_late;
	rig->host.warn = host_warn;
	rig->snapshot.abi = &abi_x86_64;
	rig->snapshot.pieces = &rig->stack;
	rig->snapshot.piece_count = 1;
	rig->stack.bytes =
		fuzz_copy(rig->stack.bytes.size ? rig->stack.bytes : bytes_of_string(""));

	const struct process *process = model_process(&rig->model, PID);
	struct object *object = NULL;
	if (process)
		each_mapping(process, mapping) if (!strcmp(mapping->object->path, RIG_RUNTIME_PATH))
			object = mapping->object;
	if (object)
		processes_run(rig, process, object);

	function_table_clear(&rig->host.functions);
	model_deinit(&rig->model);
	free((void *)rig->stack.bytes.data);
	vec_for_each(&rig->parts, part)
		free((void *)part->data);
	vec_for_each(&rig->notes, note)
		free((void *)note->data);
	vec_deinit(&rig->parts);
	vec_deinit(&rig->notes);
	return rig->named;
}
