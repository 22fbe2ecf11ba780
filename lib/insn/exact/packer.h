/*
 * Packs executed blocks into runs, and writes those to a user ring. It needs no libc, since both
 * engines use it. One packer serves one process, one thread at a time.
 *
 * An engine hands over steps as 64-bit words: a pointer to the block, then SLOT_PAIRS() pairs of
 * words for each slot: the address (0 if the access was not made), the value, and zeros.
 */
#pragma once

#include "insn/exact/lanes.h"
#include "insn/exact/ring_producer.h"
#include "insn/exact/shape.h"
#include "wire/insn_records.h"

#define PACK_BATCH_LIMIT (96u << 10) /* Bytes of steps that one call may hand over. */
#define PACK_STEP_LIMIT (8 + BLOCK_PAIR_LIMIT * PAIR_SIZE)
#define PACK_RUN_SIZE (1u << 20)
#define PACK_STREAM_SIZE (PACK_RUN_SIZE + 2 * PACK_BATCH_LIMIT)
#define PACK_FRAME_CACHE 16384
#define PACK_RUN_PAGES 1024

struct pack_block {
	const struct shape_insn *insns;
	const struct slot *slots;
	struct pack_block *prefixes, *next_prefix;
	struct pack_block **singles; /* By slot. */
	uint32_t id;
	uint32_t described; /* The life of the packer that has described it. */
	uint32_t run;	    /* The last that it was in. */
	bool repeats;	    /* It ends with a round of a repeated string instruction. */
	bool empty_round;   /* It is just such an instruction, finding its count to be zero. */
	uint16_t slot_count;

	/* The rest is all that the hot loop touches. */
	uint32_t hot_run; /* run, unless the block needs a closer look each time. */
	uint16_t index;	  /* Among that run's blocks. */
	uint16_t insn_count, pair_count;
	uint64_t last[]; /* Its words when it last ran. */
};

enum pack_stream {
	PACK_BLOCKS,
	PACK_STEPS,
	PACK_MASKS,
	PACK_CHANGES,
	PACK_PAGES,
	PACK_STREAM_COUNT,
};

/* What is known of a page's frame. A page that has only been read may be shared, and yet move. */
struct page_frame {
	uint64_t page, frame;
	uint32_t generation;
	bool written;
};

/* Several megabytes, mostly untouched. */
struct packer {
	/* Set these in a zeroed packer, then call packer_restart(). */
	struct user_ring_producer producer;
	void *(*allocate)(size_t size); /* Zeroed memory, kept for good. Never NULL. */
	uint64_t every;			/* 1 keeps everything. */
	uint64_t insns_left;
	int pagemap_fd; /* Or -1. */

	bool muted;
	uint32_t pid, tid;
	uint32_t start; /* enum run_start */
	uint32_t life, run, block_count, next_id;
	uint64_t instructions;
	uint64_t until_sample;
	uint64_t flush_time;
	const struct pack_block *previous;

	uint64_t last_page_pair, last_frame;
	uint32_t generation;
	uint64_t generation_time;
	uint64_t run_pages[PACK_RUN_PAGES][2]; /* Whose frame the run has: to read, and to write. */
	struct page_frame frames[PACK_FRAME_CACHE];

	struct lane_shuffles shuffles;
	unsigned char *ends[PACK_STREAM_COUNT];
	unsigned char streams[PACK_STREAM_COUNT][PACK_STREAM_SIZE];
};

/* Turns to a process, whose blocks are all described anew. Flush first. */
void packer_restart(struct packer *packer, uint32_t pid);
/* The steps that follow are this thread's. Flushes, unless they continue the present run. */
void packer_switch(struct packer *packer, uint32_t tid, enum run_start start);
/* Writes the run so far, waiting while the ring is full. */
void packer_flush(struct packer *packer);
/* Flushes a run that has been waiting for long. Call it now and then. */
void packer_tick(struct packer *packer);

/* Whether the limit is reached or the recording over. */
static inline bool packer_finished(const struct packer *packer)
{
	return !packer->insns_left || user_ring_closed(packer->producer.ring);
}

/* Nothing more is written. */
static inline void packer_mute(struct packer *packer)
{
	packer->muted = true;
	packer->insns_left = 0;
}

/* Pages may have moved, as after any system call. */
static inline void packer_forget_frames(struct packer *packer)
{
	packer->generation++;
}

struct pack_block *packer_block(struct packer *packer, const struct shape *shape);
/* The block's first instructions and slots, for when the rest do not run. */
struct pack_block *packer_prefix(struct packer *packer, struct pack_block *block,
				 uint32_t insn_count, uint32_t slot_count);
/* One of its accesses with the instruction that makes it. */
struct pack_block *packer_single(struct packer *packer, struct pack_block *block, uint32_t slot);

/* Adds whole steps. */
void packer_add(struct packer *packer, const uint64_t *steps, const uint64_t *end);
/* Adds one access that the engine chose itself; words are the slot's, with any padding. */
void packer_add_sample(struct packer *packer, struct pack_block *block, uint32_t slot,
		       const uint64_t *words);

uint64_t packer_now(void);
/* Writes a record for the present thread, whose body is the parts joined. Flushes first. */
void packer_send(struct packer *packer, unsigned kind, const struct bytes *parts, size_t count);
