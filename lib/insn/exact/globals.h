/* Names the global variables that an exact trace's accesses touch. */
#pragma once

#include "reader/reader.h"

#define EXACT_GLOBALS_KINDS KIND_BIT(EVENT_insn_globals)

struct exact_global {
	uint64_t offset, size; /* From the start of the object's first mapping. */
	const char *name, *object;
};

/* A zeroed one is empty. */
struct exact_globals {
	struct map tables;    /* By attachment. */
	struct map processes; /* By the process's index. */
};

void exact_globals_deinit(struct exact_globals *globals);
/* Takes each event of reader_next_unfiltered(), and ignores all but EXACT_GLOBALS_KINDS. */
struct tracer_error *exact_globals_event(struct exact_globals *globals,
					 struct tracer_reader *reader,
					 const struct tracer_event *event);
/* The variable that holds addr, or NULL. One variable has one pointer, until the deinit. */
const struct exact_global *exact_globals_find(const struct exact_globals *globals,
					      const struct process *process, uint64_t addr);
