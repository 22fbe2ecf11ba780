/* Turns a syscall's record into its event, and into an mmap event where it is one of that family.
 */
#include "mmap_family.h"
#include "syscall/table.h"
#include "writer.h"

struct syscalls {
	bool wants_syscalls, wants_mmap;
	struct {
		uint8_t arg_count;
		int8_t mmap_op;
	} calls[SYSCALL_NR_LIMIT];
};

static void emit_mmap(struct writer *writer, struct tracer_event event, enum mmap_op op)
{
	struct event_syscall call = event.syscall;
	struct event_mmap mmap = { .op = op, .addr = call.ret, .duration_ns = call.duration_ns };
	if (op == MMAP_OP_MREMAP) {
		mmap.old_addr = call.arg0;
		mmap.old_size = call.arg1;
		mmap.size = call.arg2;
		mmap.flags = call.arg3;
	} else if (op != MMAP_OP_BRK) {
		mmap.addr = op == MMAP_OP_MMAP ? call.ret : call.arg0;
		mmap.size = call.arg1;
		mmap.prot = call.arg2;
		mmap.flags = op == MMAP_OP_MMAP ? call.arg3 : 0;
	}
	event.kind = EVENT_mmap;
	event.mmap = mmap;
	writer_emit(writer, &event);
}

static void take_syscall(struct writer *writer, void *state, const struct record *record)
{
	struct syscalls *syscalls = state;
	struct tracer_event event;
	if (!writer_convert(writer, record, &event))
		return;
	int op = -1;
	if (event.syscall.nr < SYSCALL_NR_LIMIT) {
		/* The other registers hold leftovers, which cost bytes and may be secrets. */
		size_t first = offsetof(struct event_syscall, arg0) / sizeof(event.fields[0]);
		for (size_t i = syscalls->calls[event.syscall.nr].arg_count; i < SYSCALL_ARG_LIMIT;
		     i++)
			event.fields[first + i] = 0;
		op = syscalls->calls[event.syscall.nr].mmap_op;
	}
	if (syscalls->wants_syscalls)
		writer_emit(writer, &event);
	if (op >= 0 && syscalls->wants_mmap && !syscall_failed(event.syscall.ret) &&
	    !(event.syscall.flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN)))
		emit_mmap(writer, event, (enum mmap_op)op);
}

static struct tracer_error *syscalls_init(struct writer *writer, void *state, bool *active)
{
	struct syscalls *syscalls = state;
	syscalls->wants_syscalls = recording_wants(writer_recording(writer), "syscalls");
	syscalls->wants_mmap = recording_wants(writer_recording(writer), "mmap");
	*active = syscalls->wants_syscalls || syscalls->wants_mmap;
	for (uint32_t nr = 0; *active && nr < SYSCALL_NR_LIMIT; nr++) {
		const struct syscall_info *info = syscall_info(nr);
		syscalls->calls[nr].arg_count =
			(uint8_t)(info ? info->arg_count : SYSCALL_ARG_LIMIT);
		syscalls->calls[nr].mmap_op = (int8_t)mmap_family_op(nr);
	}
	writer_handle(writer, EVENT_syscall, take_syscall, state);
	return NULL;
}

static const struct module_ops syscalls_module = {
	.name = "syscalls",
	.state_size = sizeof(struct syscalls),
	.init = syscalls_init,
};
REGISTER(modules, syscalls_module);
