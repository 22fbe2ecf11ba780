/* The heap as of the last event: its live blocks, and totals for each allocating stack. */
#pragma once

#include "analysis/memory/growth.h"
#include "reader/reader.h"

#define HEAP_KINDS                                                                  \
	(KIND_BIT(EVENT_alloc) | KIND_BIT(EVENT_free) | KIND_BIT(EVENT_heap_live) | \
	 KIND_BIT(EVENT_heap_start) | KIND_BIT(EVENT_heap_flow))
#define HEAP_STATE_KINDS \
	(HEAP_KINDS | KIND_BIT(EVENT_exec) | KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop))

/* Sums are estimates, and exact if every block was recorded. */
struct heap_site {
	uint32_t stack; /* From the allocator's caller on. */
	uint32_t pid;	/* 0 unless the sites are by process. */
	uint32_t data;	/* For the memory analysis: its data object, or 0. */
	/* Of what happened in the reader's range. */
	double allocs, bytes, frees, temporary, migrated;
	uint64_t min_size, max_size;
	double lifetimes, lifetime_sum; /* A live block counts with its age at the end. */
	uint64_t min_lifetime, max_lifetime;
	uint64_t overlapped, same_alloc_cpu, same_free_cpu, reads, writes;
	bool has_flows; /* Some of its blocks are known only as sums. */
	/* Of all blocks, however old. Those of a process that ends in range stay live, not held. */
	double live_allocs, live_bytes, held_bytes, peak_bytes;
	/* Private. */
	const struct heap_block *previous; /* The latest, while it lives. */
	uint32_t alloc_cpu, free_cpu;
	uint64_t peak_serial;
	double freed_byte_ns; /* Each freed block's size times its life. */
	struct growth growth;
};

struct heap_block {
	uint64_t addr, size, time;
	struct heap_site *site;
	double weight; /* 0 if a checkpoint restated it: it is in its site's sums already. */
	uint32_t cpu;
};

/* Zero it and set reader. */
struct heap_state {
	const struct tracer_reader *reader;
	bool by_process; /* Processes that allocate with one stack each get a site. */
	VEC(struct heap_site *) sites;
	double start_bytes, held_bytes, peak_bytes;
	uint64_t peak_time;
	uint64_t interval, prior_bytes;		 /* interval is 0 if the heap was not recorded. */
	uint32_t method_pids[HEAP_BY_AGENT + 1]; /* By enum heap_method: one that had it, or 0. */
	const struct heap_site *last_site;	 /* Of the latest block to be added or restated. */
	unsigned flags;				 /* Of all processes: enum heap_flag. */
	/* Private. */
	struct map sites_by_stack, processes;
	uint64_t peak_serial, busy_time, last_alloc_time, last_time;
	uint64_t peak_busy_time, last_end_time, go_start_time;
	bool restating;
};

/* Takes each event of reader_next_unfiltered() up to the end of the range. */
struct tracer_error *heap_state_event(struct heap_state *heap, const struct tracer_event *event);
/* Settles the sites' lifetimes and peaks. */
void heap_state_finish(struct heap_state *heap);
void heap_state_deinit(struct heap_state *heap);

/* The live block that holds the address, or NULL. It lasts until the next event. */
const struct heap_block *heap_state_block(struct heap_state *heap, uint32_t pid, uint64_t addr);
/* A process's struct heap_block by address, or NULL. */
const struct map *heap_state_blocks(const struct heap_state *heap, uint32_t pid);
/* How much the site's live bytes were still growing at the end, beyond sampling noise. */
double heap_site_growth(const struct heap_state *heap, const struct heap_site *site);
/* Whether the heap was at its largest just before a process ended, and so before it cleaned up. */
bool heap_peaked_at_exit(const struct heap_state *heap);
/* heap_site_growth() as of that peak. */
double heap_site_growth_at_peak(const struct heap_state *heap, const struct heap_site *site);
