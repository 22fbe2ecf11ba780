/* System calls. */
#include "dump.h"
#include "syscall/table.h"

static void syscall_fields(struct dump *dump, const struct tracer_event *event)
{
	const struct event_syscall *call = &event->syscall;
	const struct syscall_info *info = syscall_info((uint32_t)call->nr);
	const uint64_t args[] = { call->arg0, call->arg1, call->arg2,
				  call->arg3, call->arg4, call->arg5 };
	char name[SYSCALL_NAME_SIZE];
	dump_string(dump, "name", syscall_name((uint32_t)call->nr, name));
	dump_open(dump, "args", '[');
	for (int i = 0; i < (info ? info->arg_count : SYSCALL_ARG_LIMIT); i++)
		dump_address(dump, NULL, args[i]);
	dump_close(dump, ']');
	bool returned = !(call->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN));
	dump_cell(dump, "ret", CELL_ID, cell_number_if(returned, call->ret));
	dump_duration(dump, "duration_ns", call->duration_ns);
	if (info && info->path_arg >= 0)
		dump_text(dump, "path", event_bytes(event, call->path));
}

DUMP_FIELDS_PRINTER(syscall, syscall_fields);
