/* One process's live blocks as the writer keeps them, so that every segment can stand alone. */
#pragma once

#include "writer/writer.h"

struct heap_sums {
	double allocs, bytes;
};

struct live_site {
	uint32_t stack; /* In the present segment. */
	uint64_t blocks;
	uint32_t pins; /* It outlives checkpoints while it has these or blocks. */
	double allocs, bytes;
	/* Of blocks that are not followed one by one: the live ones, and what is yet to be told. */
	struct heap_sums kept, kept_told, allocated;
	uint64_t min_size, max_size;
};

struct live_block {
	uint64_t size, time;
	struct live_site *site;
	uint32_t cpu;
	uint32_t segment; /* Or, in a block that is not in use, the index of the next such one. */
};

/* Zero it, and set the first three. */
struct live_heap {
	uint32_t pid;
	uint64_t interval;
	struct event_heap_start start;
	uint32_t segment; /* Counts checkpoints: a site that had no blocks does not outlive one. */
	/* Private. */
	struct map blocks; /* Indexes into the pool, from 1. */
	struct map large;  /* The addresses of the blocks that checkpoints restate one by one. */
	struct map sites;  /* By stack. */
	VEC(struct live_block) pool;
	uint32_t unused;
};

/* NULL when memory runs out. */
struct live_site *live_heap_site(struct live_heap *heap, uint32_t stack);

/* These emit the events, with the record's time and place. False when memory runs out. */
bool live_heap_alloc(struct live_heap *heap, struct writer *writer, const struct record *record,
		     uint64_t addr, uint64_t size, struct live_site *site);
/* Ignores a block that is unknown, or newer than `since`. value may have HEAP_TEMPORARY. */
void live_heap_free(struct live_heap *heap, struct writer *writer, const struct record *record,
		    uint64_t value, uint64_t since);

/* Adds blocks of one size that have no events: so many were allocated, so many more are live. */
void live_site_flow(struct live_site *site, uint64_t size, double allocated, double kept);
/* Emits what has been added or scaled since the last call. */
void live_heap_emit_flows(struct live_heap *heap, struct writer *writer,
			  const struct record *place);
/* Notes in the trace where such blocks come from: an enum heap_flag. */
void live_heap_flag(struct live_heap *heap, struct writer *writer, const struct record *place,
		    unsigned flag);
/* The live blocks that are followed one by one, and the others. */
struct heap_sums live_heap_followed(const struct live_heap *heap);
struct heap_sums live_heap_kept(const struct live_heap *heap);
void live_heap_scale_kept(struct live_heap *heap, double share);
/* Ends every followed block, and keeps this share of them. False when memory runs out. */
bool live_heap_release(struct live_heap *heap, struct writer *writer, const struct record *place,
		       double share);

/* tid is any live thread of the process. */
bool live_heap_checkpoint(struct live_heap *heap, struct writer *writer, uint32_t tid,
			  uint64_t time);

void live_heap_deinit(struct live_heap *heap);
