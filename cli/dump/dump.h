/* How `dump` prints events. A kind that no printer takes is printed from event_kinds[]. */
#pragma once

#include "common/input.h"
#include "query/rows.h"

struct dump {
	struct tracer_reader *reader;
	const json_t *options;
	bool json;
	bool frames; /* In JSON, a stack's frames are objects, not names. */
	bool done;   /* --limit is reached or stdout is closed: further lines are dropped. */
	/* The line so far. Without json, a printer may append to it with text/safe.h. */
	struct buf line;
	/* Private. */
	struct buf below;
	uint64_t lines_left;
	struct tracer_error *error;
};

/* REGISTER(dump_printers, ...). Several may take one kind, or have one name. */
struct dump_printer {
	const char *name;  /* What --kind selects it by, and the kind that it prints. */
	kind_set kinds;	   /* It gets these, and they are not printed generically. */
	kind_set observes; /* It also gets these, to follow state. */
	const struct option_spec *options;
	/* Keys of the options that imply `--kind name`, then NULL. Optional. */
	const char *const *selecting;

	size_t state_size; /* The callbacks' state starts as this many zero bytes. */
	struct tracer_error *(*start)(struct dump *dump, void *state); /* Optional. */
	/* Optional: sees each event of any printer's kinds, filtered out or not, before all print.
	 */
	struct tracer_error *(*precede)(struct dump *dump, void *state,
					const struct tracer_event *event);
	/* Prints any number of lines for an event that passed the filter. */
	struct tracer_error *(*print)(struct dump *dump, void *state,
				      const struct tracer_event *event);
	/* Optional, and in place of print if --kind selects this printer alone: reads by itself. */
	struct tracer_error *(*run)(struct dump *dump, void *state);
	struct tracer_error *(*finish)(struct dump *dump, void *state); /* Optional: last lines. */
	void (*deinit)(void *state);					/* Optional. */
};

REGISTRY_DECLARE(dump_printers, struct dump_printer);

/* Starts a line with the event's time, cpu, pid, tid and task, which are all that it reads. */
void dump_begin(struct dump *dump, const struct tracer_event *event, const char *kind);
void dump_end(struct dump *dump);

/* Each adds "key": value to JSON, and key=value to text, where a stack goes under the line. */
void dump_cell(struct dump *dump, const char *key, enum cell_type type, struct cell cell);
void dump_text(struct dump *dump, const char *key, struct bytes text);
void dump_data(struct dump *dump, const char *key, struct bytes data); /* As hex digits. */
/* The event's fields from the first'th on, as the generic printer gives them. */
void dump_fields(struct dump *dump, const struct tracer_event *event, uint32_t first);

/* Opens an array ('[') or an object ('{'), and closes it. In an array, keys are NULL. */
void dump_open(struct dump *dump, const char *key, char bracket);
void dump_close(struct dump *dump, char bracket);

#define dump_number(dump, key, n) dump_cell(dump, key, CELL_ID, cell_number(n))
#define dump_address(dump, key, n) dump_cell(dump, key, CELL_ADDRESS, cell_number(n))
#define dump_duration(dump, key, ns) dump_cell(dump, key, CELL_DURATION, cell_number(ns))
#define dump_flag(dump, key, flag) dump_cell(dump, key, CELL_FLAG, cell_number(flag))
#define dump_stack(dump, key, stack) dump_cell(dump, key, CELL_STACK, cell_number(stack))
#define dump_string(dump, key, string) dump_cell(dump, key, CELL_TEXT, cell_text(string))
#define dump_null(dump, key) dump_cell(dump, key, CELL_ID, cell_null())

/* Registers a printer of one line an event, whose fields(dump, event) adds what follows the kind.
 */
#define DUMP_FIELDS_PRINTER(kind, fields)                                                    \
	static struct tracer_error *kind##_print(struct dump *dump, void *state,             \
						 const struct tracer_event *event)           \
	{                                                                                    \
		dump_begin(dump, event, #kind);                                              \
		fields(dump, event);                                                         \
		dump_end(dump);                                                              \
		return NULL;                                                                 \
	}                                                                                    \
	static const struct dump_printer kind##_printer = { .name = #kind,                   \
							    .kinds = KIND_BIT(EVENT_##kind), \
							    .print = kind##_print };         \
	REGISTER(dump_printers, kind##_printer)
