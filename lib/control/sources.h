/* The sources that -e names, and the list of them that a recording's "events" option is. */
#pragma once

#include "control/message.h"
#include "control/option.h"

/* A right, and what it is needed for, as in "only root may ...". */
struct need {
	enum right right;
	const char *purpose;
};

/* A source's code, if it needs more than its programs, is in daemon/collector/sources/. */
struct source_spec {
	const char *name;
	const char *about;
	const char *kinds;    /* The kinds of event that it records, separated by spaces. */
	const char *programs; /* The BPF programs that it always loads, separated by spaces. */
	enum right right;
	bool is_default;
	/* Where the client lacks its right, the other sources are recorded without it. */
	bool is_dispensable;
	bool needs_x86;
	bool interrupts;	     /* A timer or the PMU takes its samples, on every CPU. */
	unsigned buffer_percent;     /* Its own buffers for each CPU, as a share of --buffer. */
	uint64_t cpu_memory, memory; /* Further bytes in the kernel: for each CPU, and once. */
	/* For a row that stands for many events: whether this is one. */
	bool (*matches)(const char *event);
	/* Changes the need where it depends on the request. */
	void (*refine)(const struct message *request, struct need *need);
};

/* Ends with a zeroed row. */
extern const struct source_spec source_specs[];

/* The row of an item of -e, or NULL. */
const struct source_spec *source_find(const char *event);
bool machine_is_x86(void);
/* Whether the item of -e belongs to the row with this name. */
bool source_has(const char *name, const char *event);

/* Whether an array of event names holds this one. */
bool events_include(const json_t *events, const char *name);
/* Appends the name unless it is there. */
struct tracer_error *events_add(json_t *events, const char *name);
void events_remove(json_t *events, const char *name);
/*
 * Makes options' "events" the final list: the default if it is absent, the default and the rest if
 * it starts with +NAME, in the table's spelling and without repeats.
 */
struct tracer_error *events_resolve(json_t *options);
/* Refuses a name that no row has. */
struct tracer_error *events_check(const json_t *events);
