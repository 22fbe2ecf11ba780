/* Turns the events of `-e insn` back into instructions and accesses. */
#pragma once

#include "insn/exact/shape.h"
#include "reader/reader.h"
#include "tracer_insn.h"

#define EXACT_KINDS (KIND_BIT(EVENT_insn_block) | KIND_BIT(EVENT_insn_run))

struct exact_insn {
	uint64_t ip;
	const char *function, *object; /* Never NULL. */
	const struct frame *frame;     /* NULL only in a damaged trace, as stack is then 0. */
	uint32_t stack;		       /* A stack whose innermost frame it is. */
	uint8_t size;
	uint8_t code[FRAME_CODE_MAX_SIZE];
};

struct exact_block {
	uint32_t insn_count, slot_count, pair_count;
	uint32_t flow; /* enum block_flow */
	void *user;    /* The caller's; it starts as NULL. */
	struct exact_insn *insns;
	struct slot *slots;
	unsigned char *pairs; /* Private. */
};

/* The first insn_count instructions of a block ran. It all lasts until the next step. */
struct exact_step {
	struct exact_block *block;
	uint32_t insn_count;
	uint32_t access_count;
	const struct tracer_access *accesses; /* In order; insn is an index into the block. */
};

struct exact_decoder;

/* Borrows the reader. Without accesses it is several times faster. NULL when memory runs out. */
struct exact_decoder *exact_decoder_create(const struct tracer_reader *reader, bool accesses);
void exact_decoder_destroy(struct exact_decoder *decoder); /* Accepts NULL. */
DEFINE_GUARD(struct exact_decoder, exact_decoder_destroy)

/*
 * Takes each event of reader_next_unfiltered(), and ignores all but EXACT_KINDS. After a run that
 * the reader's filter selects, exact_decoder_next() gives its steps for as long as the event lasts.
 * With `--every N` a step is one instruction with one access, and event->insn_run.every is N.
 */
struct tracer_error *exact_decoder_event(struct exact_decoder *decoder,
					 const struct tracer_event *event);
/* NULL after the run's last step. */
const struct exact_step *exact_decoder_next(struct exact_decoder *decoder);
/* Instructions that could not be decoded so far, because the trace is damaged. */
uint64_t exact_decoder_skipped(const struct exact_decoder *decoder);
