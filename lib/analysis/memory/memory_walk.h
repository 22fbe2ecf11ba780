/* One pass over a trace that follows the heap, and says what each memory access touched. */
#pragma once

#include "analysis/memory/heap_state.h"
#include "analysis/memory/resident.h"
#include "base/intern.h"
#include "insn/exact/globals.h"

#define MEMORY_KINDS (KIND_BIT(EVENT_access) | KIND_BIT(EVENT_insn_run))
#define PLACE_CACHE_SIZE 4

enum data_kind {
	DATA_GLOBAL,
	DATA_HEAP,
	DATA_STACK,
	DATA_MAPPING,
};

/* A global, all that one function allocates, the stacks, or the rest of a mapped object. */
struct data_object {
	uint32_t id; /* Dense, from 1. */
	enum data_kind kind;
	const char *name, *object;
};

struct memory_access {
	uint64_t time, addr;
	uint64_t phys, page_size, latency; /* 0 where unknown, as are size and level. */
	uint32_t size, level;
	uint64_t count; /* How many it stands for: N in a trace made with --every N. */
	bool write, contended;
	const struct task *task;
	uint32_t code; /* A stack whose innermost frame made the access. */
	/* data and mapping are names. All of these last as long as the walk. */
	const struct data_object *target;
	const char *data, *mapping;
};

typedef struct tracer_error *memory_access_fn(void *arg, const struct memory_access *access);

struct memory_place {
	const struct process *process;
	uint64_t start, end;
	const struct data_object *target;
	struct heap_site *site;
	const char *mapping;
	bool siteless; /* An allocator's memory, perhaps, but in no block that is known. */
};

/* Zero it, and set the callbacks that are wanted. */
struct memory_walk {
	memory_access_fn *on_access;
	/* After each event that can change the heap. */
	void (*on_heap)(void *arg, const struct heap_state *heap, uint64_t time);
	void *arg;
	bool heap_only; /* Leave the accesses unread. */

	struct heap_state heap;
	struct resident resident;
	uint64_t every; /* 1 for an exact trace, N with --every N, else 0. */
	uint64_t exact_accesses, samples, timed_samples;
	/* Samples without an address, and those of them that have each reason. */
	uint64_t unaddressed, no_operand, clobbered;
	uint64_t accesses, siteless; /* All that had an address, and those to siteless places. */

	/* Private. */
	struct exact_globals globals;
	struct intern names, keys;
	VEC(struct data_object *) objects;
	struct map stacks, by_global;
	struct memory_place places[PLACE_CACHE_SIZE];
	unsigned next_place;
};

#define scoped_memory_walk scoped(memory_walk_deinit) struct memory_walk

struct tracer_error *memory_walk_run(struct memory_walk *walk, struct tracer_reader *reader);
void memory_walk_deinit(struct memory_walk *walk);

struct rows;
/* Notes it if the sampling of the heap may have cost sites their accesses. */
void memory_walk_explain_sites(const struct memory_walk *walk, struct rows *rows);

/* The data object of a site. NULL when memory runs out. */
const struct data_object *memory_walk_site(struct memory_walk *walk, struct heap_site *site);
