/* What changed between two traces, and whether chance explains it. */
#pragma once

#include "query/rows.h"

/* Standard errors. Among hundreds of unchanged rows, few comparisons have one that goes past. */
#define SIGNIFICANT_Z 3.5

enum side {
	SIDE_OLD,
	SIDE_NEW,
	SIDE_COUNT,
};

/* A quantity, and the number of independent observations that it was added up from. */
struct amount {
	double value, observations;
};

enum basis {
	BASIS_SHARE,  /* Of the side's total. */
	BASIS_SECOND, /* Of the recording. */
	BASIS_RUN,    /* As it is. */
};

struct compared {
	struct amount sides[SIDE_COUNT];
};

/* Amounts by name. It starts zeroed, but for the settings. */
struct comparison {
	enum basis basis;
	double seconds[SIDE_COUNT];
	/*
	 * Both traces hold a command from its start to its end. A rate then changes with the load
	 * on the machine, and a total with the length of the run, so only what shows in both
	 * counts.
	 */
	bool whole_runs;
	double least_base; /* A change is measured against at least this, each second. */

	struct amount totals[SIDE_COUNT];
	struct intern names;
	VEC(struct compared) items; /* By id - 1. */
};

struct tracer_error *comparison_add(struct comparison *comparison, enum side side, const char *name,
				    struct amount amount);
void comparison_deinit(struct comparison *comparison);

struct change {
	double normalised[SIDE_COUNT]; /* A share is a percentage. */
	double percent;		       /* The difference, as a part of the old side's total. */
	double z;		       /* The difference in standard errors. */
	bool significant;
};

struct change comparison_judge(const struct comparison *comparison, const struct compared *item);
