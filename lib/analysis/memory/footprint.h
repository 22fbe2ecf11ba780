/* Each process's resident memory over the range: its parts, its course, and who added to it. */
#pragma once

#include "analysis/memory/heap_state.h"
#include "analysis/memory/trend.h"
#include "format/areas.h"

#define FOOTPRINT_KINDS \
	(HEAP_STATE_KINDS | KIND_BIT(EVENT_resident) | KIND_BIT(EVENT_touch) | KIND_BIT(EVENT_mmap))

enum rss_part {
	PART_MALLOC_LIVE,
	PART_MALLOC_FREE,
	PART_MALLOC, /* Live or free: the trace does not tell. */
	PART_PYTHON,
	PART_MANAGED,
	PART_CODE,
	PART_STACKS,
	PART_OTHER,
	PART_FILES, /* Those before it are the anonymous ones. */
	PART_SHARED,
	PART_COUNT,
};

extern const char *const rss_part_names[PART_COUNT];

/* The parts add up to the kernel's RSS at that time, which is 0 if there was no reading. */
struct breakdown {
	uint64_t time;
	uint64_t bytes[PART_COUNT];
};

struct breakdowns {
	struct breakdown first, last;
};

/* One program in one process. */
struct footprint {
	uint32_t pid;
	char comm[COMM_SIZE];
	unsigned flags;	    /* Of its last survey: enum resident_flag. */
	bool heap_followed; /* With from_exec, every block of it. */
	unsigned
		heap_flags; /* enum heap_flag: with any, the live blocks are not all of malloc's. */
	bool from_exec;
	bool finished; /* It ended of its own accord. */
	struct series private_bytes, live_bytes;
	/* Private. */
	bool selected;
	struct breakdowns counted, surveyed;
	VEC(struct area) areas;
	struct map touches; /* By page: milliseconds into the range, and below them the stack. */
	struct map arenas;  /* Python's: sizes by address. */
	struct map sites;   /* The stacks of the heap's sites that it has allocated at. */
	double live;
	uint64_t heap_end, untold_malloc;
	bool has_untold;
};

struct footprints;
typedef struct tracer_error *footprint_fn(void *arg, const struct footprints *all,
					  const struct footprint *footprint);

/* Zero it, and set heap.reader and the callback. */
struct footprints {
	struct heap_state heap;
	/* For each selected process with a reading, as it ends or the range does. */
	footprint_fn *on_end;
	void *arg;
	struct map processes; /* Private. */
};

/* Takes the events of FOOTPRINT_KINDS, unfiltered, up to the end of the range. */
struct tracer_error *footprints_event(struct footprints *all, const struct tracer_event *event);
struct tracer_error *footprints_finish(struct footprints *all);
void footprints_deinit(struct footprints *all);

/* Whether the anonymous memory is told apart at both ends. If not, all of it is PART_OTHER. */
bool footprint_is_surveyed(const struct footprint *footprint);
const struct breakdowns *footprint_breakdowns(const struct footprint *footprint);
/* Whether a garbage collector decides how large it gets. */
bool footprint_is_managed(const struct footprints *all, const struct footprint *footprint);

/*
 * A stack of the function that first touched most of the part's pages since that time; PART_COUNT
 * stands for all parts. 0 if no function did, or the samples are too few to say.
 */
uint32_t footprint_toucher(const struct footprints *all, const struct footprint *footprint,
			   enum rss_part part, uint64_t since);
/* Of the sites that it has allocated at, the one that grows most; NULL if none grows. */
const struct heap_site *footprint_growing_site(const struct footprints *all,
					       const struct footprint *footprint);
