/* The findings at the top of the summary. */
#pragma once

#include "views/view.h"

/* Appends the options that make the command, which is in `out`, see the same trace and events. */
void selection_put(struct buf *out, const json_t *options);

/* Restarts the input, and gives findings_read()'s rows with evidence that can be pasted. */
struct tracer_error *findings_of_input(struct input *input, kind_set kinds, struct rows *rows);

/* The first few as a numbered list, or a line that says that there are none. */
void findings_put_text(struct buf *out, const struct rows *rows, size_t width);
/* The member "findings". */
void findings_put_json(struct buf *out, const struct tracer_reader *reader,
		       const struct rows *rows);
