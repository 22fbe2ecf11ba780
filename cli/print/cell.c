#include "print/cell.h"

#include "analysis/code.h"
#include "common/terminal.h"
#include "print/brief.h"
#include "text/safe.h"
#include "text/units.h"

#define STACK_INDENT 8

static size_t function_put_fitted(struct buf *out, const char *name, size_t max_width)
{
	scoped(buf_deinit) struct buf text = { 0 };
	function_put_within(&text, name, max_width);
	out->failed |= text.failed;
	return text_put_fitted(out, buf_bytes(&text), max_width);
}

static void number_put(struct buf *out, const struct tracer_reader *reader, enum cell_type type,
		       struct cell cell)
{
	switch (type) {
	case CELL_COUNT:
		text_put(out, human_count(cell.number).text);
		break;
	case CELL_DURATION:
		text_put(out, human_duration(cell.number).text);
		break;
	case CELL_TIME:
		buf_printf(out, "%.6f s",
			   (double)(int64_t)(cell.number - tracer_reader_start_ns(reader)) / SEC);
		break;
	case CELL_BYTES:
		text_put(out, human_size(cell.number).text);
		break;
	case CELL_ADDRESS:
		text_put_address(out, cell.number);
		break;
	case CELL_REAL:
		buf_printf(out, "%.2f", cell.real);
		break;
	case CELL_PERCENT:
		buf_printf(out, "%.1f%%", cell.real);
		break;
	case CELL_FLAG:
		text_put(out, cell.number ? "yes" : "no");
		break;
	default:
		text_put_signed(out, (int64_t)cell.number);
	}
}

size_t cell_put_text(struct buf *out, const struct tracer_reader *reader, enum cell_type type,
		     struct cell cell, size_t max_width)
{
	if (cell.null)
		return text_put_fitted(out, bytes_of_string("-"), max_width);
	if (cell_type_is_stack(type))
		return brief_put(out, reader, &(struct brief){ cell.number }, max_width);
	if (type == CELL_FUNCTION)
		return function_put_fitted(out, cell.text, max_width);
	if (cell_type_is_text(type)) {
		const char *text =
			type == CELL_PATH ? reader_object_name(reader, cell.text) : cell.text;
		return text_put_fitted(out, bytes_of_string(text), max_width);
	}
	size_t before = out->size;
	number_put(out, reader, type, cell);
	return out->size - before;
}

static void code_put_line(struct buf *out, const struct tracer_reader *reader, struct code code,
			  size_t repeats, size_t max_width)
{
	const struct frame *frame = code.frame;
	const struct frame_name *name = &frame->names[code.name_index];
	const char *object = reader_object_name(reader, reader_string(reader, frame->object));
	scoped(buf_deinit) struct buf text = { 0 };
	text_put_spaces(&text, STACK_INDENT);
	if (code_is_named(code))
		function_put_within(&text, code_function(reader, code), max_width - STACK_INDENT);
	else
		code_put(&text, reader, code);
	if (repeats > 1)
		buf_printf(&text, " (%zu times)", repeats);
	const char *file = basename(reader_string(reader, name->file));
	if (name->file && name->line)
		buf_printf(&text, "  %s:%u", file, name->line);
	else if (name->file)
		buf_printf(&text, "  %s", file);
	else if (*object && code_is_named(code))
		buf_printf(&text, "  %s", object);
	else if (*object && !frame->function_address)
		buf_printf(&text, "  at %#llx",
			   (unsigned long long)(frame->address ?: frame->offset));
	text_put_fitted(out, buf_bytes(&text), max_width);
	text_put(out, "\n");
}

/* Where not even a function's start is known, only the same instruction proves it. */
static bool code_repeats(struct code a, struct code b)
{
	bool bounded = code_is_named(a) || a.frame->function_address;
	return a.frame->object == b.frame->object && code_identity(a) == code_identity(b) &&
	       (bounded || a.frame == b.frame);
}

void stack_put_lines(struct buf *out, const struct tracer_reader *reader, uint64_t stack,
		     size_t max_lines, size_t max_width)
{
	size_t lines = 0, hidden = 0;
	for (struct code next = code_at(reader, stack); next.stack;) {
		struct code code = next;
		size_t repeats = 1;
		while ((next = code_next(reader, next)).stack && code_repeats(code, next))
			repeats++;
		if (lines++ < max_lines)
			code_put_line(out, reader, code, repeats, max_width);
		else
			hidden += repeats;
	}
	if (hidden)
		buf_printf(out, "%*s... %zu more\n", STACK_INDENT, "", hidden);
}

struct tracer_error *print_flush(struct buf *text, FILE *out)
{
	size_t size = text->size;
	text->size = 0;
	if (text->failed)
		return tracer_error_nomem();
	if (size && out == stdout)
		progress_yield();
	if (size && fwrite_unlocked(text->data, 1, size, out) != size)
		return tracer_error_create(errno, "write the output");
	return NULL;
}
