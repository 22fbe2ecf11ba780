/* Finds where the flow of instructions leaves the straight line. */
#pragma once

#include "insn/stream.h"

struct insn_branch {
	const struct insn *from, *to;
	bool diverted; /* By a signal or an interrupt, not by `from`. */
};

/* Zero it and set taken, and give its consumer to insn_stream_create(). */
struct insn_branches {
	struct insn_consumer consumer;
	/* run is the one that `to` is in. */
	struct tracer_error *(*taken)(struct insn_branches *branches, const struct insn_run *run,
				      struct insn_branch branch);
	struct map last_insns; /* By task index. */
};

struct insn_consumer *insn_branches_consumer(struct insn_branches *branches);
void insn_branches_deinit(struct insn_branches *branches);

/* "call", "return", "jump", "conditional", "syscall", "far_return" or "interrupt". */
const char *insn_branch_type(struct insn_branch branch);
