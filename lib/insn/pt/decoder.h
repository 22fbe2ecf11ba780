/* Decodes one job with libipt's block decoder. */
#pragma once

#include "insn/pt/counter.h"

/* One without steps marks a gap in the job's stream. */
struct pt_run {
	const struct pt_context *context;
	uint64_t time;
	uint32_t first_step, step_count;
	enum insn_start start;
	/* If tracing stopped after it: where the thread should go on, and what it means if not. */
	enum insn_start elsewhere;
	uint64_t resume_ip;
};

enum pt_trouble {
	PT_NO_CODE,
	PT_MISMATCH,
	PT_BAD_PACKET,
	PT_OVERFLOW,
	PT_TROUBLE_COUNT,
};

/* A zeroed one is empty. */
struct pt_output {
	VEC(struct pt_run) runs;
	VEC(struct insn_step) steps;
	uint64_t troubles[PT_TROUBLE_COUNT];
};

/* A thread's own. Set blocks' first fields and the next two, and zero the rest. */
struct pt_decoder {
	struct pt_blocks blocks;
	int spool_fd;
	bool counts; /* Into the blocks, in place of making runs. */
	struct pt_graph graph;
	struct buf trace;
};

struct tracer_error *pt_decoder_run(struct pt_decoder *decoder, const struct pt_job *job,
				    struct pt_output *output);
void pt_decoder_deinit(struct pt_decoder *decoder);
void pt_output_deinit(struct pt_output *output);
