/* Java frames in a HotSpot virtual machine. Nothing is asked of it: its memory is only read. */
#include "runtimes/hotspot/hotspot.h"

#define OLDEST_VERSION 11 /* Apart from 8. */
#define NEWEST_VERSION 25
#define JDK8_MAJOR_VERSION 25 /* The machine had numbers of its own then. */
#define POOL_SIZE_LIMIT (32 * MIB)

static void virtual_threads_tell(struct hotspot *vm)
{
	if (vm->has_virtual_threads)
		runtime_warn(vm->process,
			     "a JVM has virtual threads, whose waits are not seen: `jcmd PID "
			     "Thread.dump_to_file FILE` lists them");
	vm->has_virtual_threads = false;
}

/* The threads and the counters are made after the code cache, so a new machine is asked again. */
static void hotspot_poll(struct runtime_process *process, void *state)
{
	struct hotspot *vm = state;
	struct chain_program program = { 0 };
	int64_t slot;
	virtual_threads_tell(vm);
	if (vm->has_plan || !threads_find_slot(vm, &slot))
		return;
	vm->has_plan = true;
	monitors_program(vm, slot, &program);
	pauses_program(vm, &program);
	if (chain_finish(&program))
		runtime_set_plan(process, program.instructions,
				 program.count * sizeof(*program.instructions));
}

static enum runtime_attach hotspot_attach(struct runtime_process *process, void *state)
{
	struct hotspot *vm = state;
	struct hotspot_layout *layout = &vm->layout;
	vm->process = process;
	if (!layout->call_stub_return || layout->call_stub_return == FIELD_ABSENT)
		hotspot_layout_read(process, layout);
	/* The stub that calls Java is among the first code that the machine generates. */
	vm->call_stub_return = peek64(process, layout->call_stub_return);
	if (!vm->call_stub_return) {
		vm->waited = true;
		return RUNTIME_NOT_YET;
	}
	/* The tables may have been half made when they were read. */
	if (hotspot_layout_lack(layout) || vm->waited)
		hotspot_layout_read(process, layout);

	vm->version = peek32(process, layout->major_version);
	if (vm->version == JDK8_MAJOR_VERSION && layout->single_heap != FIELD_ABSENT)
		vm->version = 8;
	if (vm->version != 8 && (vm->version < OLDEST_VERSION || vm->version > NEWEST_VERSION)) {
		runtime_warn(process,
			     "HotSpot %u is not known (8 and %d to %d are): no Java frames",
			     vm->version, OLDEST_VERSION, NEWEST_VERSION);
		return RUNTIME_REFUSED;
	}
	const char *lack = hotspot_layout_lack(layout);
	if (lack) {
		runtime_warn(process,
			     "this build of HotSpot %u does not describe %s: no Java frames",
			     vm->version, lack);
		return RUNTIME_REFUSED;
	}
	if (!code_heaps_read(vm))
		return RUNTIME_NOT_YET;
	hotspot_poll(process, state);
	return RUNTIME_ATTACHED;
}

static void hotspot_forget(struct runtime_process *process, void *state)
{
	struct hotspot *vm = state;
	pool_deinit(&vm->pool);
	map_deinit(&vm->blobs);
	map_deinit(&vm->sites);
	map_deinit(&vm->methods);
	map_deinit(&vm->class_types);
}

static void hotspot_detach(struct runtime_process *process, void *state)
{
	struct hotspot *vm = state;
	hotspot_forget(process, state);
	buf_deinit(&vm->table);
	buf_deinit(&vm->name);
	vec_deinit(&vm->threads);
	map_deinit(&vm->tids);
}

static enum runtime_step step(struct runtime_process *process, void *state,
			      const struct runtime_capture *capture, struct native_frame *frame,
			      struct runtime_stack *stack)
{
	struct hotspot *vm = state;
	if (vm->pool.size > POOL_SIZE_LIMIT)
		hotspot_forget(process, state);
	vm->time = capture->time;
	return hotspot_step(vm, frame, stack);
}

static void note(struct runtime_process *process, void *state, struct bytes payload)
{
	pauses_note(state, payload);
}

static bool awaited_lock(struct runtime_process *process, void *state,
			 const struct runtime_capture *capture, struct awaited_lock *ret)
{
	bool awaits = monitor_awaited(state, capture, ret);
	virtual_threads_tell(state);
	return awaits;
}

static const struct runtime_ops hotspot_runtime = {
	.id = RUNTIME_JVM,
	.marker = "gHotSpotVMStructs",
	.state_size = sizeof(struct hotspot),
	.omits_frame_pointers = true,
	.attach = hotspot_attach,
	.detach = hotspot_detach,
	.forget = hotspot_forget,
	.note = note,
	.poll = hotspot_poll,
	.step = step,
	.awaited_lock = awaited_lock,
};
REGISTER(runtimes, hotspot_runtime);
