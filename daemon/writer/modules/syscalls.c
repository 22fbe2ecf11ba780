/* Turns a syscall's record into its event, and into an mmap event where it is one of that family.
 */
#include "shared/mmap_family.h"
#include "syscall/selection.h"
#include "wire/syscall_rules.h"
#include "writer/modules/files.h"
#include "writer/writer.h"

struct syscalls {
	bool wants_stacks;
	/* By the kernel's number. The last stands for all that are larger. */
	struct {
		uint16_t nr; /* As events have it. */
		bool wanted;
		uint8_t arg_count;
		int8_t mmap_op; /* -1 unless an mmap event is wanted. */
	} calls[SYSCALL_RULE_COUNT];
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

static void take_syscall(struct writer *writer, void *state, const struct record *header)
{
	struct syscalls *syscalls = state;
	const struct raw_syscall *record = (const void *)header;
	const __typeof__(*syscalls->calls) *call =
		&syscalls->calls[MIN(record->nr, SYSCALL_RULE_COUNT - 1)];
	/* The other registers hold leftovers, which cost bytes and may be secrets. */
	uint64_t args[SYSCALL_ARG_LIMIT];
#pragma GCC unroll 6
	for (size_t i = 0; i < SYSCALL_ARG_LIMIT; i++)
		args[i] = record->args[i] & -(uint64_t)(i < call->arg_count);

	if (record->path_size)
		path_mask_secret((char *)record->bytes, record->path_size);
	struct tracer_event event;
	event_from_header(header, EVENT_syscall, &event);
	event.heap = (const unsigned char *)record->bytes;
	event.syscall = (struct event_syscall){
		likely(record->nr < SYSCALL_RULE_COUNT) ? call->nr
							: syscall_from_native(record->nr),
		record->duration_ns,
		record->ret,
		args[0],
		args[1],
		args[2],
		args[3],
		args[4],
		args[5],
		.flags = record->flags,
		.goroutine = record->goroutine,
		.path = field_span(0, record->path_size),
		.detail = record->detail_size ? field_span(record->path_size, record->detail_size)
					      : 0,
		.data = record->data_size
				? field_span((size_t)record->path_size + record->detail_size,
					     record->data_size)
				: 0,
	};
	if (call->wanted) {
		event.syscall.file = record->file ? files_string(writer, record->file) : 0;
		event.syscall.new_file =
			record->new_file ? files_string(writer, record->new_file) : 0;
		event.syscall.stack = syscalls->wants_stacks ? writer_stack(writer, header) : 0;
		writer_emit(writer, &event);
	}
	if (call->mmap_op >= 0 && !syscall_failed(record->ret) &&
	    !(record->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN)))
		emit_mmap(writer, event, (enum mmap_op)call->mmap_op);
}

static struct tracer_error *syscalls_init(struct writer *writer, void *state, bool *active)
{
	struct syscalls *syscalls = state;
	const struct recording *recording = writer_recording(writer);
	bool wants_syscalls = recording_wants(recording, "syscalls");
	bool wants_mmap = recording_wants(recording, "mmap");
	if (!(*active = wants_syscalls || wants_mmap))
		return NULL;
	struct syscall_selection selection = { 0 };
	TRY(syscall_select_listed(&selection, json_object_get(recording->options, "syscalls")));
	for (uint32_t native = 0; native < SYSCALL_RULE_COUNT; native++) {
		uint32_t nr = syscalls->calls[native].nr = (uint16_t)syscall_from_native(native);
		syscalls->calls[native].wanted = wants_syscalls && syscall_selected(&selection, nr);
		syscalls->calls[native].arg_count = (uint8_t)syscall_info_or_opaque(nr)->arg_count;
		syscalls->calls[native].mmap_op = (int8_t)(wants_mmap ? mmap_family_op(nr) : -1);
	}
	syscalls->wants_stacks = recording_flag(recording, "stacks");
	writer_handle(writer, RAW_SYSCALL, take_syscall, state);
	return NULL;
}

static const struct module_ops syscalls_module = {
	.name = "syscalls",
	.state_size = sizeof(struct syscalls),
	.init = syscalls_init,
};
REGISTER(modules, syscalls_module);
