/* The lines of `dump`, in text and in JSON. */
#include "dump/dump.h"

#include "analysis/code.h"
#include "print/cell.h"
#include "print/json.h"
#include "text/safe.h"

#define TIME_WIDTH 4
#define CPU_WIDTH 3
#define THREAD_WIDTH 28

static void number_put_padded(struct buf *out, uint64_t n, size_t width, char filler)
{
	size_t digits = 1;
	for (uint64_t rest = n; rest >= 10; rest /= 10)
		digits++;
	for (; digits < width; digits++)
		buf_put(out, &filler, 1);
	text_put_decimal(out, n);
}

static void dump_begin_text(struct dump *dump, const struct tracer_event *event, const char *kind)
{
	struct buf *line = &dump->line;
	uint64_t elapsed = event->time - MIN(tracer_reader_start_ns(dump->reader), event->time);
	number_put_padded(line, elapsed / SEC, TIME_WIDTH, ' ');
	text_put(line, ".");
	number_put_padded(line, elapsed % SEC / USEC, 6, '0');
	text_put(line, " [");
	if (event->cpu == TRACER_NO_CPU)
		text_put(line, "---");
	else
		number_put_padded(line, event->cpu, CPU_WIDTH, '0');
	text_put(line, "] ");

	size_t width = text_put_terminal(line, bytes_of_string(tracer_event_comm(event)));
	size_t before = line->size;
	if (event->tid) {
		text_put(line, " ");
		text_put_decimal(line, event->pid);
		text_put(line, "/");
		text_put_decimal(line, event->tid);
	}
	width += line->size - before;
	text_put_spaces(line, THREAD_WIDTH - MIN(width, THREAD_WIDTH - 1));
	text_put(line, kind);
}

void dump_begin(struct dump *dump, const struct tracer_event *event, const char *kind)
{
	if (!dump->json) {
		dump_begin_text(dump, event, kind);
		return;
	}
	struct buf *line = &dump->line;
	text_put(line, "{\"time_ns\":");
	text_put_decimal(line, event->time);
	text_put(line, ",\"cpu\":");
	if (event->cpu == TRACER_NO_CPU)
		text_put(line, "null");
	else
		text_put_decimal(line, event->cpu);
	text_put(line, ",\"pid\":");
	text_put_decimal(line, event->pid);
	text_put(line, ",\"tid\":");
	text_put_decimal(line, event->tid);
	json_put_string(line, "kind", kind);
	if (event->flags & EVENT_LATE)
		dump_flag(dump, "late", true);
}

void dump_end(struct dump *dump)
{
	text_put(&dump->line, dump->json ? "}\n" : "\n");
	buf_put(&dump->line, dump->below.data, dump->below.size);
	dump->line.failed |= dump->below.failed;
	dump->below.size = 0;
	if (dump->done) {
		dump->line.size = 0;
		return;
	}
	dump->error = print_flush(&dump->line, stdout);
	dump->done = dump->error || !--dump->lines_left;
}

static void dump_key(struct dump *dump, const char *key)
{
	struct buf *line = &dump->line;
	if (dump->json) {
		json_put_key(line, key);
		return;
	}
	if (line->size && !strchr("[{", line->data[line->size - 1]))
		text_put(line, " ");
	if (key) {
		text_put_terminal(line, bytes_of_string(key));
		text_put(line, "=");
	}
}

static bool stack_is_one_function(const struct tracer_reader *reader, uint32_t stack)
{
	struct stack_node node = reader_stack(reader, stack);
	return !node.callers && reader_frame(reader, node.frame)->name_count == 1;
}

static void dump_stack_text(struct dump *dump, const char *key, uint32_t stack)
{
	if (!stack)
		return;
	if (stack_is_one_function(dump->reader, stack)) {
		dump_key(dump, key);
		cell_put_text(&dump->line, dump->reader, CELL_STACK, cell_number(stack), SIZE_MAX);
		return;
	}
	if (key && strcmp(key, "stack") != 0)
		buf_printf(&dump->below, "      %s\n", key);
	stack_put_lines(&dump->below, dump->reader, stack, SIZE_MAX, SIZE_MAX);
}

static void dump_stack_frames(struct dump *dump, const char *key, uint32_t stack)
{
	const struct tracer_reader *reader = dump->reader;
	struct buf *out = &dump->line;
	json_put_open(out, key, "[");
	code_for_each(reader, stack, code) {
		const struct frame_name *name = &code.frame->names[code.name_index];
		json_put_open(out, NULL, "{");
		json_put_string(out, "function", code_function(reader, code));
		json_put_string(out, "runtime",
				runtime_name(frame_flags_runtime(code.frame->flags)));
		json_put_string(out, "object", reader_string(reader, code.frame->object));
		json_put_string(out, "file", name->file ? reader_string(reader, name->file) : NULL);
		json_put_cell(out, NULL, "line", CELL_ID, cell_number_if(name->line, name->line));
		text_put(out, "}");
	}
	text_put(out, "]");
}

void dump_cell(struct dump *dump, const char *key, enum cell_type type, struct cell cell)
{
	if (dump->frames && type == CELL_STACK && !cell.null) {
		dump_stack_frames(dump, key, (uint32_t)cell.number);
	} else if (dump->json) {
		json_put_cell(&dump->line, dump->reader, key, type, cell);
	} else if (cell.null) {
		return;
	} else if (type == CELL_STACK) {
		dump_stack_text(dump, key, (uint32_t)cell.number);
	} else if (cell_type_is_text(type)) {
		dump_text(dump, key, bytes_of_string(cell.text));
	} else {
		dump_key(dump, key);
		cell_put_text(&dump->line, dump->reader, type, cell, SIZE_MAX);
	}
}

void dump_text(struct dump *dump, const char *key, struct bytes text)
{
	dump_key(dump, key);
	if (dump->json) {
		text_put_json(&dump->line, text);
		return;
	}
	text_put(&dump->line, "\"");
	text_put_escaping(&dump->line, text, "\"");
	text_put(&dump->line, "\"");
}

void dump_data(struct dump *dump, const char *key, struct bytes data)
{
	dump_key(dump, key);
	text_put(&dump->line, dump->json ? "\"" : "");
	text_put_hex(&dump->line, data);
	text_put(&dump->line, dump->json ? "\"" : "");
}

static void dump_field(struct dump *dump, const struct tracer_event *event,
		       const struct field_info *field, uint64_t value)
{
	switch (field->type) {
	case FIELD_ADDR:
		dump_address(dump, field->name, value);
		break;
	case FIELD_STRING:
		dump_string(dump, field->name, reader_string(dump->reader, (uint32_t)value));
		break;
	case FIELD_STACK:
		dump_stack(dump, field->name, value);
		break;
	case FIELD_TEXT:
		dump_text(dump, field->name, event_bytes(event, value));
		break;
	case FIELD_DATA:
		dump_data(dump, field->name, event_bytes(event, value));
		break;
	case FIELD_INT:
		dump_number(dump, field->name, value);
		break;
	default:
		dump_key(dump, field->name);
		text_put_decimal(&dump->line, value);
	}
}

void dump_fields(struct dump *dump, const struct tracer_event *event, uint32_t first)
{
	const struct kind_info *kind = &event_kinds[event->kind];
	for (uint32_t i = first; i < kind->field_count; i++)
		dump_field(dump, event, &kind->fields[i], event->fields[i]);
}

void dump_open(struct dump *dump, const char *key, char bracket)
{
	dump_key(dump, key);
	buf_put(&dump->line, &bracket, 1);
}

void dump_close(struct dump *dump, char bracket)
{
	/* Either bracket of the pair will do. */
	text_put(&dump->line, bracket == '[' || bracket == ']' ? "]" : "}");
}
