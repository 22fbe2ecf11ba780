/* Divides one reading of a process's RSS into parts. */
#pragma once

#include "analysis/memory/footprint.h"

/* No sum of sizes that a kernel gives can overflow; those in a damaged trace are cut to this. */
#define RESIDENT_LIMIT (1ULL << 48)

/* Of a resident event, with all anonymous memory as PART_OTHER. */
struct breakdown breakdown_of_counters(const struct tracer_event *event);
/* Moves out of PART_OTHER what the footprint's areas, its arenas and the heap account for. */
void breakdown_refine(struct breakdown *breakdown, struct footprint *footprint,
		      const struct heap_state *heap);
/* The part that holds an anonymous page, as of the last survey. All of malloc's is PART_MALLOC. */
enum rss_part footprint_part_at(const struct footprint *footprint, uint64_t addr);
/* PART_PYTHON or PART_MALLOC_LIVE. */
enum rss_part footprint_part_of_block(const struct footprint *footprint, uint64_t size);
