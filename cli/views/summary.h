/* `report` without a view: where the time went, and which view to open next. */
#pragma once

#include "analysis/totals.h"
#include "views/view.h"

struct summary_part {
	const struct summary_section *section;
	struct rows rows;
};

typedef VEC(struct summary_part) summary_parts;

/* A zeroed one is empty. */
struct summary {
	size_t least_rows; /* Set it to keep more of each section than the summary shows. */
	struct totals totals;
	struct rows findings; /* See findings_read(). */
	summary_parts parts;  /* In order. */
	summary_parts empty_parts;
	/* The opening sentences as notes, and their figures and "next" as facts. */
	struct rows story;
};

#define scoped_summary scoped(summary_deinit) struct summary

struct tracer_error *summary_read(struct input *input, struct summary *summary);
void summary_deinit(struct summary *summary);
/* The rows that this function made for a section, or NULL. */
const struct rows *summary_rows_of(const struct summary *summary, view_fn *run);

/* Reads it, and prints it as the options say. */
struct tracer_error *summary_report(struct input *input);
