/*
 * What the interpreters whose frames are a chain on the heap have in common. Each starts its state
 * with a `struct chain`, fills in its first fields, and uses the hooks below.
 */
#pragma once

#include "runtimes/chain/codes.h"
#include "runtimes/chain/interleave.h"
#include "runtimes/chain/machine.h"

struct chain_frame {
	struct runtime_function *function;
	uint32_t line;
};

struct chain {
	struct chain_program program;
	struct chain_codes codes;
	struct chain_loop loop;
	/* For a loop with no symbol: may set it from a stack and its rows. Or NULL. */
	void (*find_loop)(struct chain *chain, const struct native_frame *frames, size_t count);
	/* Where waiters for the global lock sleep, from the address in CHAIN_ROW_LOCK. */
	uint32_t lock_size;
	bool only_main_thread; /* Its frames are in a global variable, which every thread would
				  find. */
	bool has_jit;	       /* Its generated code saves a frame's position only before a call. */
	bool embedded; /* Its object has a program's own code too, whose frames must show. */

	struct map memo;
	chain_rows rows;
	VEC(struct chain_frame) frames;
	VEC(struct chain_group) groups;
};

/* Ends attach(): gives BPF the program. `name` starts the file name of the runtime's own objects.
 */
enum runtime_attach chain_start(struct runtime_process *process, struct chain *chain,
				const char *name);

void chain_detach(struct runtime_process *process, void *state);
void chain_forget(struct runtime_process *process, void *state);
void chain_note(struct runtime_process *process, void *state, struct bytes payload);
void chain_poll(struct runtime_process *process, void *state);
bool chain_merge(struct runtime_process *process, void *state,
		 const struct runtime_capture *capture, const struct native_frame *frames,
		 size_t count, struct runtime_stack *stack);

#define CHAIN_HOOKS                                                                             \
	.detach = chain_detach, .forget = chain_forget, .note = chain_note, .poll = chain_poll, \
	.merge = chain_merge
