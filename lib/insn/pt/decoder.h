/* Decodes one job with libipt's block decoder, unless it is uneventful. */
#pragma once

#include "insn/pt/follower.h"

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
