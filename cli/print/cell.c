#include "print/cell.h"

#include "common/terminal.h"
#include "text/safe.h"
#include "text/units.h"

#define TELLING_FRAMES 3
#define STACK_INDENT 8

/* Nearly every wait goes through these, so they do not tell one from another. */
static bool frame_is_plumbing(const struct tracer_frame *frame)
{
	static const char *const libraries[] = { "libc.so", "libc-", "libpthread", "libstdc++",
						 "ld-linux" };
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (!strncmp(basename(frame->object), libraries[i], strlen(libraries[i])))
			return true;
	return frame->kernel || !strcmp(frame->function, "[unknown]") ||
	       !strcmp(frame->function, "[truncated]");
}

static bool frame_is_kernel(const struct tracer_frame *frame)
{
	return frame->kernel;
}

static void stack_put_brief(struct buf *out, const struct tracer_reader *reader, uint64_t stack,
			    bool (*skips)(const struct tracer_frame *frame))
{
	struct tracer_frame frame = { .size = sizeof(frame) };
	for (int shown = 0; shown < TELLING_FRAMES && tracer_reader_frame(reader, &stack, &frame);)
		if (!skips || !skips(&frame))
			buf_printf(out, "%s%s", shown++ ? " < " : "", frame.function);
}

static size_t stack_put_telling(struct buf *out, const struct tracer_reader *reader, uint64_t stack,
				size_t max_width)
{
	scoped(buf_deinit) struct buf text = { 0 };
	stack_put_brief(&text, reader, stack, frame_is_plumbing);
	if (!text.size)
		stack_put_brief(&text, reader, stack, frame_is_kernel);
	if (!text.size)
		stack_put_brief(&text, reader, stack, NULL);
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
	if (type == CELL_STACK)
		return stack_put_telling(out, reader, cell.number, max_width);
	if (cell_type_is_text(type)) {
		const char *text = type == CELL_PATH ? basename(cell.text) : cell.text;
		return text_put_fitted(out, bytes_of_string(text), max_width);
	}
	size_t before = out->size;
	number_put(out, reader, type, cell);
	return out->size - before;
}

static void frame_put_line(struct buf *out, const struct tracer_frame *frame, size_t repeats,
			   size_t max_width)
{
	scoped(buf_deinit) struct buf text = { 0 };
	text_put_spaces(&text, STACK_INDENT);
	text_put(&text, frame->function);
	if (repeats > 1)
		buf_printf(&text, " (%zu times)", repeats);
	if (*frame->file)
		buf_printf(&text, "  %s:%u", basename(frame->file), frame->line);
	else if (*frame->object)
		buf_printf(&text, "  %s", basename(frame->object));
	text_put_fitted(out, buf_bytes(&text), max_width);
	text_put(out, "\n");
}

void stack_put_lines(struct buf *out, const struct tracer_reader *reader, uint64_t stack,
		     size_t max_lines, size_t max_width)
{
	struct tracer_frame next = { .size = sizeof(next) };
	size_t lines = 0, hidden = 0;
	for (bool more = tracer_reader_frame(reader, &stack, &next); more;) {
		struct tracer_frame frame = next;
		size_t repeats = 1;
		while ((more = tracer_reader_frame(reader, &stack, &next)) &&
		       next.object == frame.object && !strcmp(next.function, frame.function))
			repeats++;
		if (lines++ < max_lines)
			frame_put_line(out, &frame, repeats, max_width);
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
