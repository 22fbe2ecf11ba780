#include "views/findings.h"

#include "analysis/findings/findings.h"
#include "common/terminal.h"
#include "print/json.h"
#include "text/safe.h"

#define SHOWN_LIMIT 3
#define INDENT 3

void selection_put(struct buf *out, const json_t *options)
{
	static const char *const keys[] = { "input", "pid", "tid", "comm", "cpu", "from", "to" };
	size_t command_size = out->size;
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const json_t *value = json_object_get(options, keys[i]);
		char flag[16];
		snprintf(flag, sizeof(flag), " %s%s ", i ? "--" : "-", i ? keys[i] : "i");
		if (!value || memmem(text_string(out), command_size, flag, strlen(flag)))
			continue;
		text_put(out, flag);
		if (json_is_string(value))
			text_put_shell_word(out, json_string_value(value));
		for (size_t j = 0; j < json_array_size(value); j++)
			buf_printf(out, "%s%lld", j ? "," : "",
				   json_integer_value(json_array_get(value, j)));
	}
}

struct tracer_error *findings_of_input(struct input *input, kind_set kinds, struct rows *rows)
{
	scoped_rows found = { 0 };
	TRY(input_restart(input));
	TRY(findings_read(input->reader, kinds, &found));
	rows_init(rows, found.columns);
	for (size_t row = 0; row < found.count; row++) {
		struct cell *evidence = &rows_at(&found, row)[rows_column(&found, "evidence")];
		scoped(buf_deinit) struct buf command = { 0 };
		text_put(&command, evidence->text);
		selection_put(&command, input->options);
		*evidence = cell_text(text_string(&command));
		rows_append(rows, rows_at(&found, row), found.column_count);
	}
	vec_for_each(&found.notes, note)
		rows_note(rows, "%s", *note);
	return rows_error(rows);
}

/* Goes on from this column, and breaks lines between words. */
static void paragraph_put(struct buf *out, const char *text, size_t column, size_t width)
{
	scoped(buf_deinit) struct buf word = { 0 };
	for (size_t size; *text; text += size + !!text[size]) {
		size = strcspn(text, " ");
		word.size = 0;
		size_t columns = text_put_fitted(
			&word, (struct bytes){ (const unsigned char *)text, size }, 2 * width);
		/* The last column is kept for a full stop. */
		bool fits = column + 1 + columns < width;
		text_put(out, fits ? "" : "\n");
		text_put_spaces(out, fits ? 1 : INDENT);
		buf_put(out, word.data, word.size);
		column = (fits ? column + 1 : INDENT) + columns;
	}
}

void findings_put_text(struct buf *out, const struct rows *rows, size_t width)
{
	const char *bold = terminal_style(stdout, STYLE_BOLD);
	const char *dim = terminal_style(stdout, STYLE_DIM);
	const char *plain = terminal_style(stdout, STYLE_PLAIN);
	if (!rows->count)
		buf_printf(out,
			   "%sNo findings:%s none of the causes in tracer-findings(7) was seen.\n",
			   bold, plain);
	for (size_t row = 0; row < MIN(rows->count, SHOWN_LIMIT); row++) {
		const char *kind = rows_get(rows, row, "kind").text;
		buf_printf(out, "%s%zu. %s:%s", bold, row + 1, kind, plain);
		paragraph_put(out, rows_get(rows, row, "text").text, INDENT + strlen(kind) + 1,
			      width);
		buf_printf(out, ".\n%*s%s", INDENT, "", dim);
		text_put_terminal(out, bytes_of_string(rows_get(rows, row, "evidence").text));
		buf_printf(out, "%s\n", plain);
	}
	if (rows->count > SHOWN_LIMIT)
		buf_printf(out, "... and %zu smaller; --json has them\n",
			   rows->count - SHOWN_LIMIT);
}

void findings_put_json(struct buf *out, const struct tracer_reader *reader, const struct rows *rows)
{
	json_put_open(out, "findings", "[");
	for (size_t row = 0; row < rows->count; row++) {
		json_put_open(out, NULL, "\n{");
		json_put_row(out, reader, rows, row);
		text_put(out, "}");
	}
	text_put(out, "]");
}
