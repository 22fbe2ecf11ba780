/* Traced functions, as an indented timeline. */
#include "dump/dump.h"
#include "text/safe.h"
#include "text/units.h"

#define INDENT_LIMIT 40
#define ARGUMENT_COUNT 6

static const char *const endings[] = {
	[CALL_RETURNED] = "returned", [CALL_RESUMED] = "resumed", [CALL_JUMPED] = "jumped",
	[CALL_THROWN] = "thrown",     [CALL_LEFT] = "left",	  [CALL_UNFINISHED] = "unfinished",
};

/* Types are unknown: what is small is probably a number, and the rest a pointer. */
static void value_put(struct buf *out, uint64_t value)
{
	if ((int64_t)value == (int32_t)value)
		text_put_signed(out, (int64_t)value);
	else
		text_put_address(out, value);
}

/* The two kinds begin with the same fields. */
static void line_begin(struct dump *dump, const struct tracer_event *event, const char *bracket)
{
	const struct event_call *call = &event->call;
	const char *function = reader_string(dump->reader, (uint32_t)call->function);
	dump_begin(dump, event, dump->json ? event_kinds[event->kind].name : "call");
	if (dump->json) {
		dump_string(dump, "function", function);
		dump_string(dump, "object", reader_string(dump->reader, (uint32_t)call->object));
		dump_number(dump, "depth", call->depth);
		if (call->context)
			dump_address(dump, "goroutine", call->context);
		return;
	}
	text_put_spaces(&dump->line, 1 + 2 * MIN(call->depth, INDENT_LIMIT));
	if (call->depth > INDENT_LIMIT)
		buf_printf(&dump->line, "[%llu] ", call->depth);
	text_put(&dump->line, bracket);
	text_put_terminal(&dump->line, bytes_of_string(function));
}

static void entry_print(struct dump *dump, const struct tracer_event *event)
{
	const struct event_call *call = &event->call;
	const uint64_t args[ARGUMENT_COUNT] = { call->arg0, call->arg1, call->arg2,
						call->arg3, call->arg4, call->arg5 };
	line_begin(dump, event, "");
	if (dump->json) {
		dump_open(dump, "args", '[');
		for (size_t i = 0; i < ARGUMENT_COUNT; i++)
			dump_address(dump, NULL, args[i]);
		dump_close(dump, ']');
	} else {
		size_t shown = MIN(option_number(dump->options, "args", 3), ARGUMENT_COUNT);
		text_put(&dump->line, "(");
		for (size_t i = 0; i < shown; i++) {
			text_put(&dump->line, i ? ", " : "");
			value_put(&dump->line, args[i]);
		}
		text_put(&dump->line, ") {");
	}
	if (call->stack && (dump->json || option_given(dump->options, "stacks")))
		dump_stack(dump, "stack", call->stack);
	dump_end(dump);
}

static void end_print(struct dump *dump, const struct tracer_event *event)
{
	const struct event_call_end *end = &event->call_end;
	const char *how = end->how < ARRAY_SIZE(endings) ? endings[end->how] : "unknown";
	bool returned = end->how <= CALL_RESUMED;
	line_begin(dump, event, "} ");
	if (dump->json) {
		dump_string(dump, "how", how);
		dump_cell(dump, "ret", CELL_ID, cell_number_if(returned, end->ret));
		dump_duration(dump, "duration_ns", end->duration_ns);
	} else {
		if (returned) {
			text_put(&dump->line, " = ");
			value_put(&dump->line, end->ret);
		}
		if (end->how != CALL_RETURNED)
			buf_printf(&dump->line, " (%s)", how);
		buf_printf(&dump->line, " <%s>", human_duration(end->duration_ns).text);
	}
	dump_end(dump);
}

static struct tracer_error *call_print(struct dump *dump, void *state,
				       const struct tracer_event *event)
{
	const uint64_t *slower_than = state;
	if (event->kind == EVENT_call && !*slower_than)
		entry_print(dump, event);
	else if (event->kind == EVENT_call_end && event->call_end.duration_ns >= *slower_than)
		end_print(dump, event);
	return NULL;
}

static struct tracer_error *call_start(struct dump *dump, void *state)
{
	*(uint64_t *)state = option_number(dump->options, "slower_than", 0);
	return NULL;
}

static const struct option_spec call_options[] = {
	{ "args", 0, OPTION_NUMBER, "N", "show N arguments of a traced function (3, at most 6)",
	  NULL },
	{ 0 },
};

static const struct dump_printer call_printer = {
	.name = "call",
	.kinds = KIND_BIT(EVENT_call) | KIND_BIT(EVENT_call_end),
	.options = call_options,
	.selecting = (const char *const[]){ "slower_than", "stacks", NULL },
	.state_size = sizeof(uint64_t),
	.start = call_start,
	.print = call_print,
};
REGISTER(dump_printers, call_printer);
