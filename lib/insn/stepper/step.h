/* One instruction: what it is about to read, and afterwards what it wrote. */
#pragma once

#include "base/intern.h"
#include "insn/exact/packer.h"
#include "insn/stepper/thread.h"

struct step {
	uint32_t pid; /* Whose memory is open, or 0. */
	int memory_fd;
	struct packer *packer;
	struct intern shapes;
	VEC(struct pack_block *) blocks; /* By the shape's id, less 1. */

	/* The instruction that is under way. */
	bool pending;
	struct x86_insn insn;
	struct shape shape;
	uint64_t words[PACK_STEP_LIMIT / 8];
};

void step_deinit(struct step *step);
/* Turns the step and its packer to the thread's process. False if that cannot be read. */
bool step_select_process(struct step *step, const struct thread *thread);
/* The process with this id has other memory now. */
void step_forget_process(struct step *step, uint32_t pid);
/* Notes the thread's next instruction. Leaves nothing pending if it is bound to fault. */
void step_begin(struct step *step, const struct thread *thread);
/* Carries out the pending instruction without a step, if it is a plain jump. */
bool step_jump(struct step *step, struct thread *thread);
/* The pending instruction has run. False when memory runs out. */
bool step_commit(struct step *step, struct thread *thread);
