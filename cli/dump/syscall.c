/* System calls: like strace in text, and with their raw arguments too in JSON. */
#include "dump/dump.h"
#include "syscall/decode.h"
#include "syscall/table.h"
#include "text/safe.h"
#include "text/units.h"

struct syscall_dump {
	bool only_failed, stacks;
	uint64_t slower_than;
	uint64_t printed, with_stack;
	struct buf text;
};

static const struct option_spec syscall_options[] = {
	{ "failed", 0, OPTION_FLAG, .help = "only the syscalls that failed" },
	{ "slower-than", 0, OPTION_DURATION, "DURATION",
	  "only the syscalls and calls that took longer", NULL },
	{ "stacks", 0, OPTION_FLAG, .help = "print where each came from; needs record --stacks" },
	{ 0 },
};

static struct tracer_error *syscall_start(struct dump *dump, void *arg)
{
	struct syscall_dump *state = arg;
	state->only_failed = option_given(dump->options, "failed");
	state->stacks = option_given(dump->options, "stacks");
	state->slower_than = option_number(dump->options, "slower_than", 0);
	return NULL;
}

static void syscall_json(struct dump *dump, const struct tracer_event *event, bool returned)
{
	const struct event_syscall *call = &event->syscall;
	const struct syscall_info *info = syscall_info_or_opaque((uint32_t)call->nr);
	const uint64_t args[] = { call->arg0, call->arg1, call->arg2,
				  call->arg3, call->arg4, call->arg5 };
	char name[SYSCALL_NAME_SIZE];
	dump_string(dump, "name", syscall_name((uint32_t)call->nr, name));
	dump_open(dump, "args", '[');
	for (int i = 0; i < info->arg_count; i++)
		dump_address(dump, NULL, args[i]);
	dump_close(dump, ']');
	dump_cell(dump, "ret", CELL_ID, cell_number_if(returned, call->ret));
	dump_duration(dump, "duration_ns", call->duration_ns);
	if (returned && syscall_failed(call->ret))
		dump_string(dump, "errno", errno_name((int)-call->ret));
	if (info->path_arg >= 0)
		dump_text(dump, "path", event_bytes(event, call->path));
	if (call->file)
		dump_string(dump, "file", reader_string(dump->reader, (uint32_t)call->file));
	if (call->new_file)
		dump_string(dump, "new_file",
			    reader_string(dump->reader, (uint32_t)call->new_file));
	if ((uint32_t)call->data)
		dump_data(dump, "data", event_bytes(event, call->data));
	if (call->flags & SYSCALL_BEGAN_EARLIER)
		dump_flag(dump, "began_earlier", true);
	if (call->flags & SYSCALL_UNFINISHED)
		dump_flag(dump, "unfinished", true);
}

static struct tracer_error *syscall_print(struct dump *dump, void *arg,
					  const struct tracer_event *event)
{
	struct syscall_dump *state = arg;
	const struct event_syscall *call = &event->syscall;
	bool returned = !(call->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN));
	if (call->duration_ns < state->slower_than ||
	    (state->only_failed && !(returned && syscall_failed(call->ret))))
		return NULL;
	state->text.size = 0;
	syscall_put(&state->text, event, reader_string(dump->reader, (uint32_t)call->file),
		    reader_string(dump->reader, (uint32_t)call->new_file));
	dump_begin(dump, event, "syscall");
	if (dump->json) {
		syscall_json(dump, event, returned);
		dump_text(dump, "text", buf_bytes(&state->text));
	} else {
		text_put(&dump->line, " ");
		buf_put(&dump->line, state->text.data, state->text.size);
		text_put(&dump->line, call->flags & SYSCALL_BEGAN_EARLIER ? " <at least " : " <");
		text_put(&dump->line, human_duration(call->duration_ns).text);
		text_put(&dump->line, ">");
	}
	if (call->goroutine)
		dump_number(dump, "goroutine", call->goroutine);
	if (state->stacks || (dump->json && call->stack))
		dump_stack(dump, "stack", call->stack);
	dump_end(dump);
	state->printed++;
	state->with_stack += call->stack != 0;
	return NULL;
}

static struct tracer_error *syscall_finish(struct dump *dump, void *arg)
{
	const struct syscall_dump *state = arg;
	if (state->stacks && state->printed && !state->with_stack)
		cli_warn("the trace has no stacks of syscalls; record with --stacks");
	return NULL;
}

static void syscall_deinit(void *arg)
{
	buf_deinit(&((struct syscall_dump *)arg)->text);
}

static const struct dump_printer syscall_printer = {
	.name = "syscall",
	.kinds = KIND_BIT(EVENT_syscall),
	.options = syscall_options,
	.selecting = (const char *const[]){ "failed", "slower_than", "stacks", NULL },
	.state_size = sizeof(struct syscall_dump),
	.start = syscall_start,
	.print = syscall_print,
	.finish = syscall_finish,
	.deinit = syscall_deinit,
};
REGISTER(dump_printers, syscall_printer);
