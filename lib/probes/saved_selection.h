/* What a selector has learnt from one file, as bytes, for another that never opened it. */
#pragma once

#include "base/cursor.h"
#include "probes/selector.h"

/* What the reader of the next file needs to know: the patterns, and how far they have come. */
void call_brief_put(struct buf *out, const struct call_selector *selector);
/* Fills in a zeroed selector. */
struct tracer_error *call_brief_read(struct cursor *cur, struct call_selector *selector);

/* All that such a selector has found since. */
void saved_selection_put(struct buf *out, const struct call_selector *selector);
/* Adds that to the selector that gave the brief. Malformed bytes set cur->failed. */
struct tracer_error *saved_selection_read(struct cursor *cur, const char *path,
					  struct call_selector *selector);
