/* Executed instructions: all of them, only the branches, or only the calls. */
#include "dump/insn.h"

#include "insn/calls.h"
#include "insn/decode.h"
#include "insn/exact/decoder.h"
#include "insn/pt/engine.h"
#include "text/safe.h"

#define PLACE_WIDTH 28
#define BYTES_WIDTH 21
#define INDENT_LIMIT 60

struct insn_printer {
	struct dump *dump;
	struct insn_stream *stream;
	struct insn_consumer consumer;
	struct insn_branches branches;
	struct insn_call_sink sink;
	struct insn_calls calls;
	/* Disassembly costs more than the rest of a line. By the instruction's address in memory.
	 */
	struct map text_ids;
	struct intern texts;
};

#define printer_of(pointer, member) \
	((struct insn_printer *)((char *)(pointer)-offsetof(struct insn_printer, member)))

/* Not a failure: it ends the decoding once nothing more can be printed. */
static struct tracer_error *stop_if_done(const struct dump *dump)
{
	return dump->done ? tracer_error_create(-ECANCELED, "done") : NULL;
}

static struct tracer_error *unless_done(const struct dump *dump, struct tracer_error *err)
{
	if (!dump->done)
		return err;
	tracer_error_destroy(err);
	return NULL;
}

static void line_begin(struct dump *dump, const struct task *task, uint64_t time, uint32_t cpu,
		       const char *kind)
{
	struct tracer_event event = {
		.time = time,
		.cpu = cpu,
		.pid = task->pid,
		.tid = task->tid,
		.task = (struct task *)task,
	};
	dump_begin(dump, &event, kind);
}

static const char *disassemble(struct insn_printer *printer, const struct insn *insn)
{
	struct map_entry *entry = map_insert(&printer->text_ids, (uintptr_t)insn);
	if (entry && !entry->value) {
		char text[X86_TEXT_SIZE];
		insn_format(insn, text);
		entry->value = intern_add(&printer->texts, text, strlen(text));
	}
	printer->dump->line.failed |= !entry || !entry->value;
	return (const char *)intern_get(&printer->texts, entry ? (uint32_t)entry->value : 0).data;
}

/* A little-endian number of any size, as 0x and no leading zeros. */
static void put_value(struct buf *out, const unsigned char *value, size_t size)
{
	while (size > 1 && !value[size - 1])
		size--;
	text_put_address(out, size ? value[size - 1] : 0);
	while (size-- > 1)
		text_put_hex(out, (struct bytes){ &value[size - 1], 1 });
}

static void print_access(struct dump *dump, const struct insn_access *access)
{
	struct buf *line = &dump->line;
	if (!dump->json) {
		text_put(line, access->write ? "  W" : "  R");
		text_put_decimal(line, access->size);
		text_put(line, " ");
		text_put_address(line, access->addr);
		if (access->phys) {
			text_put(line, "@");
			text_put_address(line, access->phys);
		}
		if (access->value) {
			text_put(line, "=");
			put_value(line, access->value, access->size);
		}
		return;
	}
	dump_open(dump, NULL, '{');
	dump_address(dump, "addr", access->addr);
	dump_cell(dump, "phys", CELL_ADDRESS, cell_number_if(access->phys, access->phys));
	dump_number(dump, "size", access->size);
	dump_flag(dump, "write", access->write);
	text_put(line, access->value ? ",\"value\":\"" : ",\"value\":null");
	if (access->value) {
		put_value(line, access->value, access->size);
		text_put(line, "\"");
	}
	dump_close(dump, '}');
}

static size_t put_place(struct buf *line, const struct insn *insn)
{
	text_put(line, " ");
	text_put_address(line, insn->ip);
	text_put(line, " ");
	return text_put_terminal(line, bytes_of_string(insn->function->name));
}

static void print_insn(struct insn_printer *printer, const struct insn *insn)
{
	struct dump *dump = printer->dump;
	struct bytes code = { insn->code, insn->size };
	if (dump->json) {
		dump_address(dump, "ip", insn->ip);
		dump_data(dump, "bytes", code);
		dump_string(dump, "instruction", disassemble(printer, insn));
		dump_string(dump, "function", insn->function->name);
		dump_string(dump, "object", insn->function->object);
		return;
	}
	size_t width = put_place(&dump->line, insn);
	text_put_spaces(&dump->line, PLACE_WIDTH - MIN(width, PLACE_WIDTH - 1));
	text_put_hex(&dump->line, code);
	text_put_spaces(&dump->line, BYTES_WIDTH - MIN(2 * code.size, BYTES_WIDTH - 1));
	text_put(&dump->line, disassemble(printer, insn));
}

static struct tracer_error *print_run(struct insn_consumer *consumer, const struct insn_run *run)
{
	struct insn_printer *printer = printer_of(consumer, consumer);
	struct dump *dump = printer->dump;
	size_t next = 0, end = 0;
	for (const struct insn_step *step = run->steps; step < run->steps + run->step_count;
	     step++, next = end) {
		end += step->access_count;
		for (uint32_t i = 0; i < step->count; i++) {
			line_begin(dump, run->task, run->time, run->cpu, "insn");
			print_insn(printer, &step->block->insns[i]);
			if (dump->json)
				dump_open(dump, "accesses", '[');
			for (; next < end && run->accesses[next].insn <= i; next++)
				print_access(dump, &run->accesses[next]);
			if (dump->json)
				dump_close(dump, ']');
			dump_end(dump);
		}
		TRY(stop_if_done(dump));
	}
	return NULL;
}

void dump_branch(struct dump *dump, struct insn_branch branch)
{
	if (dump->json) {
		dump_string(dump, "type", insn_branch_type(branch));
		dump_address(dump, "ip", branch.from->ip);
		dump_string(dump, "function", branch.from->function->name);
		dump_address(dump, "target", branch.to->ip);
		dump_string(dump, "target_function", branch.to->function->name);
		return;
	}
	buf_printf(&dump->line, " %-11s", insn_branch_type(branch));
	put_place(&dump->line, branch.from);
	text_put(&dump->line, " ->");
	put_place(&dump->line, branch.to);
}

static struct tracer_error *print_branch(struct insn_branches *branches, const struct insn_run *run,
					 struct insn_branch branch)
{
	struct dump *dump = printer_of(branches, branches)->dump;
	line_begin(dump, run->task, run->time, run->cpu, "branch");
	dump_branch(dump, branch);
	dump_end(dump);
	return stop_if_done(dump);
}

static struct tracer_error *print_call(struct dump *dump, const struct insn_call *call, bool enter)
{
	static const char *const flags[] = { "began_earlier", "unfinished", "unwound", "tail",
					     "handler" };
	line_begin(dump, call->task, call->time, call->cpu, enter ? "enter" : "leave");
	if (dump->json) {
		dump_string(dump, "function", call->function->name);
		dump_string(dump, "object", call->function->object);
		dump_number(dump, "depth", call->depth);
		dump_number(dump, "instructions", call->instructions);
	} else {
		text_put_spaces(&dump->line, 1 + 2 * (size_t)MIN(call->depth, INDENT_LIMIT));
		text_put_terminal(&dump->line, bytes_of_string(call->function->name));
	}
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (call->flags >> i & 1 && dump->json)
			dump_flag(dump, flags[i], true);
		else if (call->flags >> i & 1)
			buf_printf(&dump->line, " (%s)", flags[i]);
	}
	dump_end(dump);
	return stop_if_done(dump);
}

static struct tracer_error *print_enter(struct insn_call_sink *sink, const struct insn_call *call)
{
	return print_call(printer_of(sink, sink)->dump, call, true);
}

static struct tracer_error *print_leave(struct insn_call_sink *sink, const struct insn_call *call)
{
	return print_call(printer_of(sink, sink)->dump, call, false);
}

static struct tracer_error *insn_start(struct dump *dump, void *state)
{
	struct insn_printer *printer = state;
	bool branches = option_given(dump->options, "branches");
	bool calls = option_given(dump->options, "calls");
	if (branches && calls)
		return tracer_error_create(-EINVAL, "give --branches or --calls, not both");
	uint64_t pt_flags;
	TRY(pt_trace_flags(dump->reader, &pt_flags));
	/* Unless they are asked for, the thousands of instructions in each sample would hide it. */
	if (pt_flags & PT_SAMPLED && !branches && !calls && !option_given(dump->options, "kind"))
		return NULL;
	printer->dump = dump;
	printer->consumer = (struct insn_consumer){ INSN_NEED_ACCESSES, print_run };
	printer->branches.taken = print_branch;
	printer->sink = (struct insn_call_sink){ print_enter, print_leave };
	printer->calls.sink = &printer->sink;
	struct insn_consumer *consumer = branches ? insn_branches_consumer(&printer->branches)
					 : calls  ? insn_calls_consumer(&printer->calls)
						  : &printer->consumer;
	TRY(insn_stream_create(dump->reader, consumer, &printer->stream));
	return insn_stream_read_ahead(printer->stream);
}

static struct tracer_error *insn_precede(struct dump *dump, void *state,
					 const struct tracer_event *event)
{
	struct insn_printer *printer = state;
	return printer->stream ? unless_done(dump, insn_stream_event(printer->stream, event))
			       : NULL;
}

struct tracer_error *dump_stream_finish(struct dump *dump, struct insn_stream *stream)
{
	if (!stream)
		return NULL;
	if (!dump->done)
		TRY(unless_done(dump, insn_stream_finish(stream)));
	const char *warning = insn_stream_warning(stream);
	if (warning) {
		fflush(stdout);
		cli_warn("%s", warning);
	}
	return NULL;
}

static struct tracer_error *insn_finish(struct dump *dump, void *state)
{
	struct insn_printer *printer = state;
	TRY(dump_stream_finish(dump, printer->stream));
	return unless_done(dump, insn_calls_finish(&printer->calls));
}

static void insn_deinit(void *state)
{
	struct insn_printer *printer = state;
	insn_stream_destroy(printer->stream);
	insn_branches_deinit(&printer->branches);
	insn_calls_deinit(&printer->calls);
	map_deinit(&printer->text_ids);
	intern_deinit(&printer->texts);
}

static const struct dump_printer insn_printer = {
	.name = "insn",
	.kinds = PT_KINDS | KIND_BIT(EVENT_insn_block) | KIND_BIT(EVENT_insn_run),
	.observes = PT_ENGINE_KINDS | EXACT_KINDS,
	.options =
		(const struct option_spec[]){
			{ "branches", 0, OPTION_FLAG,
			  .help = "of executed instructions, only taken branches" },
			{ "calls", 0, OPTION_FLAG,
			  .help = "of executed instructions, only calls and returns" },
			{ 0 },
		},
	.selecting = (const char *const[]){ "branches", "calls", NULL },
	.state_size = sizeof(struct insn_printer),
	.start = insn_start,
	.precede = insn_precede,
	.finish = insn_finish,
	.deinit = insn_deinit,
};
REGISTER(dump_printers, insn_printer);
