/* What the agent would ask of libc and the loader, if it could call them. */
#include <sys/stat.h>

#include "agent/state.h"
#include "detour.h"
#include "sys/procfs.h"

#define VDSO_SIZE_LIMIT MIB

static ino_t time_namespace_of(uint32_t pid)
{
	char path[48];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%u/ns/time", pid);
	return stat(path, &status) < 0 ? 0 : status.st_ino;
}

/* Docker gives a container a time namespace whose clocks are the host's. */
static bool clock_is_ours(uint32_t pid)
{
	uint32_t pids[] = { pid, procfs_self() };
	char offsets[2][128] = { "", "" };
	if (time_namespace_of(pids[0]) == time_namespace_of(pids[1]))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++) {
		char path[48];
		snprintf(path, sizeof(path), "/proc/%u/timens_offsets", pids[i]);
		scoped_file *file = fopen(path, "re");
		if (!file || !fgets(offsets[i], sizeof(offsets[i]), file))
			return false;
	}
	return !strcmp(offsets[0], offsets[1]);
}

struct tracer_error *program_check(const struct agent *agent)
{
	bool has_allocator = false;
	vec_for_each(&agent->objects, object) {
		if (object->file->elf.is_32bit)
			return tracer_error_create(-ENODATA, "it is 32-bit");
		if (object->file->is_go)
			return tracer_error_create(-ENODATA, "it is a Go program");
		if (object->file->is_crowded)
			return tracer_error_create(-E2BIG, "its allocator has too many functions");
		has_allocator |= object->file->entry_points.count;
	}
	if (!has_allocator)
		return tracer_error_create(-ENODATA, "it has no malloc with a symbol");
	/* After mlockall(), all of the agent's sparse tables would become resident. */
	uint32_t pid = inject_pid(agent->inject);
	if (procfs_status_id(pid, "VmLck", 0) > procfs_status_id(pid, "VmSize", 0) / 2)
		return tracer_error_create(-ENOTSUP, "it has locked its memory");
	if (!clock_is_ours(pid))
		return tracer_error_create(-ENOTSUP, "its time namespace has another clock");
	return NULL;
}

/* As the thread itself knows it. */
static uint32_t innermost_tid(uint32_t tid)
{
	uint32_t inner = tid;
	for (size_t level = 1, next; (next = procfs_status_id(tid, "NSpid", level)); level++)
		inner = (uint32_t)next;
	return inner;
}

struct tracer_error *program_check_threads(struct agent *agent)
{
	static const uint32_t offsets[] = { THREAD_ID_OFFSETS };
	struct inject_place thread = inject_thread_place(agent->inject, 0);
	uint64_t self = 0;
	tracer_error_destroy(
		inject_read(agent->inject, thread.thread_pointer, &self, sizeof(self)));
	uint32_t wanted = innermost_tid(thread.tid);
	for (size_t i = 0; self && self == thread.thread_pointer && i < ARRAY_SIZE(offsets); i++) {
		uint32_t tid = 0;
		tracer_error_destroy(
			inject_read(agent->inject, self + offsets[i], &tid, sizeof(tid)));
		if (tid == wanted) {
			agent->control.program.tid_offset = offsets[i];
			return NULL;
		}
	}
	return tracer_error_create(-ENOTSUP, "its threads are not those of glibc or musl");
}

static struct tracer_error *clock_find(struct agent *agent)
{
	const struct inject_mapping *vdso = inject_maps_find(agent->inject, "[vdso]");
	size_t size = vdso ? MIN(vdso->end - vdso->start, VDSO_SIZE_LIMIT) : 0;
	scoped_free void *copy = size ? malloc(size) : NULL;
	if (!copy)
		return tracer_error_create(-ENOTSUP, "it has no vDSO");
	TRY(inject_read(agent->inject, vdso->start, copy, size));
	scoped(elf_file_close) struct elf_file elf = { 0 };
	TRY(elf_file_adopt(take_ptr(copy), size, &elf));
	uint64_t clock = elf_symbol_address(&elf, VDSO_CLOCK_GETTIME);
	uint64_t cpu = elf_symbol_address(&elf, VDSO_GETCPU);
	if (!clock || !cpu)
		return tracer_error_create(-ENOTSUP, "its vDSO has no clock");
	agent->control.program.clock_gettime = vdso->start + clock - elf_file_base(&elf);
	agent->control.program.getcpu = vdso->start + cpu - elf_file_base(&elf);
	return NULL;
}

/* The list only grows, since a hook may be reading it. */
static struct tracer_error *objects_describe(struct agent *agent)
{
	scoped_vec loaded_objects permanent = { 0 };
	vec_for_each(&agent->objects, object)
		if (!vec_push(&permanent, *object))
			return tracer_error_nomem();
	objects_keep_permanent(&permanent, inject_pid(agent->inject));
	struct agent_object *known = agent->control.objects;
	vec_for_each(&permanent, object) {
		size_t i = 0;
		while (i < AGENT_OBJECT_LIMIT && known[i].end && known[i].start != object->start)
			i++;
		if (i == AGENT_OBJECT_LIMIT || known[i].end || !object->file->frame_index)
			continue;
		known[i] = (struct agent_object){ object->start, 0,
						  object->bias + object->file->frame_index };
		TRY(CONTROL_WRITE(agent, objects[i]));
		known[i].end = object->end;
		TRY(CONTROL_WRITE(agent, objects[i].end));
	}
	return NULL;
}

struct tracer_error *program_describe(struct agent *agent)
{
	struct agent_program *program = &agent->control.program;
	program->find_object = objects_landmark(&agent->objects, LANDMARK_FIND_OBJECT);
	program->has_interpreter = objects_with(&agent->objects, LANDMARK_RUBY) ||
				   objects_with(&agent->objects, LANDMARK_PHP);
	program->main_stack_top = procfs_stat_field(inject_pid(agent->inject), STAT_STACK_START);
	TRY(clock_find(agent));
	TRY(python_find(agent));
	if (!program->find_object)
		TRY(objects_describe(agent));
	return CONTROL_WRITE(agent, program);
}
