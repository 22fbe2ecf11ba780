/* The views of `report`, and the sections of its summary. Each registers itself. */
#pragma once

#include "analysis/totals.h"
#include "common/input.h"

/*
 * Fills in rows, zeroed but for their limit. The reader is at the start of the range, and wants
 * every kind. Options that the view declares may be absent, and all are when the summary, the page,
 * diff or export runs it. An error with EINVAL counts as bad usage.
 */
typedef struct tracer_error *view_fn(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows);

/* REGISTER(views, ...) */
struct view {
	const char *name;
	/* If set, this stands in for the plain view of the same name under `--by` this. */
	const char *by;
	const char *summary;
	const char *argument; /* "FUNCTION" if it needs one, which is then options' "argument". */
	const struct option_spec *options;
	const char *examples;
	/* The kinds that it is about: the page has the view if the trace has one of them. */
	kind_set kinds;
	const char *source; /* "-e heap": what to record with, said when there are no rows. */
	bool one_pass;	    /* It never rewinds, so a pipe needs no copy. */
	size_t text_limit;  /* Rows that text shows without --limit; 0 for all. */
	view_fn *run;
	/* In place of run, for a view of what the summary and the page have read anyway. */
	void (*of_totals)(const struct tracer_reader *reader, const struct totals *totals,
			  struct rows *rows);
	/* Prints the text in place of a table. Optional. */
	void (*print)(const struct tracer_reader *reader, const struct rows *rows, struct buf *out);
	bool prints_all_rows; /* run() has applied --limit in its own way. */
};

REGISTRY_DECLARE(views, struct view);

/* by may be NULL. NULL if there is no such view. */
const struct view *view_find(const char *name, const char *by);
/* Restarts the input, and runs the view. */
struct tracer_error *view_run(const struct view *view, struct input *input, struct rows *rows);

/*
 * A few rows of the summary, a line each: a stack is shortened to its telling frames, and only a
 * row's first is shown. A section with no rows and no notes is left out.
 * REGISTER(summary_sections, ...)
 */
struct summary_section {
	const char *name;  /* The "section" of its rows in JSON. */
	const char *title; /* "Blocked in" */
	int order;	/* Threads 10, CPU 20, waits 30, stalls 40, syscalls 50, others from 60. */
	kind_set kinds; /* It runs if the trace has one of these. */
	size_t limit;
	const char *const *keys; /* The columns that text shows, then NULL. NULL for all. */
	const char *view;	 /* What to type after `tracectl report` for more. */
	bool needs_rows;	 /* Notes alone do not make it worth showing. */
	view_fn *run;
};

REGISTRY_DECLARE(summary_sections, struct summary_section);
