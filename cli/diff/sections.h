/* The four things that diff compares, each as rows. */
#pragma once

#include "common/input.h"
#include "query/compare.h"

#define DIFF_SECTION_COUNT 4

extern const char *const diff_section_names[]; /* Ends with NULL. */

struct diff {
	struct input inputs[SIDE_COUNT];
	/* BASIS_SHARE, the default, holds for the CPU; the others then go by the second. */
	enum basis basis;
	kind_set kinds[SIDE_COUNT];
	double seconds[SIDE_COUNT];
	bool whole_runs;
};

/* Reads what the open inputs hold. Call it first. */
struct tracer_error *diff_survey(struct diff *diff);
/*
 * A row for each name: real changes first, the largest increase at the top. There are none unless
 * both traces have such events. A note says why, or what the figures are.
 */
struct tracer_error *diff_section_rows(struct diff *diff, size_t section, struct rows *rows);
/* The CPU samples of both, each box as wide as its mean share and coloured by its change. */
struct tracer_error *diff_flame_print(struct diff *diff, FILE *out);

struct page;
/* Adds the same to a page that has no stacks yet. */
struct tracer_error *diff_flame_put(struct diff *diff, struct page *page);
