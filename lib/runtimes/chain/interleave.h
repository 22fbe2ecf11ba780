/* Finds where an interpreter's frames stand among the native ones. */
#pragma once

#include "base/vec.h"
#include "runtimes/runtime.h"

/* The frames that one call of the interpreter's loop runs. */
struct chain_group {
	size_t end;	  /* The index after its last frame. */
	uint64_t address; /* Within that call's native frame, or 0 if there is none to go by. */
	size_t owner;	  /* The index of that native frame. */
};

/* The function that runs bytecode. All zeros if it has no symbol. */
struct chain_loop {
	uint64_t start, size;
	/* In this many first bytes it may have joined the chain before its own links are set. */
	uint64_t entry_size;
	uint64_t frame_size; /* As last seen. It also marks the parts that the compiler moved away.
			      */
};

static inline bool chain_loop_runs(const struct chain_loop *loop, const struct native_frame *frame)
{
	return frame->ip - loop->start < loop->size;
}

/*
 * Sets the owners, which never fall from one group to the next. frame_count stands for those that
 * a walk did not reach before it was cut.
 */
void chain_interleave(struct chain_loop *loop, const struct native_frame *frames,
		      size_t frame_count, struct chain_group *groups, size_t group_count);
