/* `report` without a view: where the time went, and which view to open next. */
#pragma once

#include "analysis/totals.h"
#include "views/view.h"

struct summary_part {
	const struct summary_section *section;
	struct rows rows;
};

/* A zeroed one is empty. */
struct summary {
	struct totals totals;
	VEC(struct summary_part) parts; /* In order, and none of them empty. */
	/* The opening sentences as notes, and their figures and "next" as facts. */
	struct rows story;
};

#define scoped_summary scoped(summary_deinit) struct summary

struct tracer_error *summary_read(struct input *input, struct summary *summary);
void summary_deinit(struct summary *summary);

/* Reads it, and prints it as the options say. */
struct tracer_error *summary_report(struct input *input);
