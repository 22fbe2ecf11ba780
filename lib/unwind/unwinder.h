/* Turns registers and a copy of a stack into frames. */
#pragma once

#include "arch/arch.h"
#include "format/encoder.h"
#include "unwind/code_map.h"

struct unwound_frame {
	struct object *object; /* Borrowed; NULL as encoder_frame() takes it. */
	struct frame_key key;
};

/* Leaves room for the kernel's frames. */
#define USER_DEPTH_LIMIT (STACK_DEPTH_LIMIT - 256)

struct unwinder;

/* Borrows the map. An unwinder belongs to one thread at a time. */
struct tracer_error *unwinder_create(struct code_map *code, struct unwinder **ret);
void unwinder_destroy(struct unwinder *unwinder); /* Accepts NULL. */
DEFINE_GUARD(struct unwinder, unwinder_destroy)

/*
 * The frames, innermost first; the last is FRAME_TRUNCATED if the walk was cut. They last until
 * the next call. The processes given to one unwinder must all be of one model.
 */
const struct unwound_frame *unwinder_walk(struct unwinder *unwinder, const struct process *process,
					  const struct stack_snapshot *snapshot, size_t *count);

/* The same walk a frame at a time, for a caller that steps over some frames itself. */

struct walk_frame {
	uint64_t ip, sp, fp;
	bool interrupted; /* ip is the next instruction to run, not a return address. */
	bool in_file, has_rule;
	struct unwound_frame frame;
	uint64_t link; /* For unwinder_jump(): the link register, or 0 if that is not known. */
};

/* Gives the innermost frame. The process and the snapshot are borrowed until the walk ends. */
void unwinder_begin(struct unwinder *unwinder, const struct process *process,
		    const struct stack_snapshot *snapshot, struct walk_frame *ret);
/* Gives the caller. False at the end, where unwinder_was_cut() says whether callers are missing. */
bool unwinder_step(struct unwinder *unwinder, struct walk_frame *ret);
bool unwinder_was_cut(const struct unwinder *unwinder, enum cut_reason *ret);
/* Goes on from the frame's ip, sp, fp and `interrupted`, and fills in the rest. False if no code.
 */
bool unwinder_jump(struct unwinder *unwinder, struct walk_frame *frame);
/* A word of the snapshot; whether an address is executable; a register by its DWARF number. */
bool unwinder_read(struct unwinder *unwinder, uint64_t address, uint64_t *ret);
bool unwinder_is_code(struct unwinder *unwinder, uint64_t address);
uint64_t unwinder_register(const struct unwinder *unwinder, unsigned number);

/* The frame of one code address. flags is 0 or FRAME_RETURN. */
struct unwound_frame unwinder_frame(struct code_map *code, const struct process *process,
				    uint64_t address, uint32_t flags);
/* The frame of a global variable's address; its object is NULL if no ELF object holds it. */
struct unwound_frame unwinder_data_frame(const struct process *process, uint64_t address);

/* The id of the stack that has these frames, innermost first, called from the stack `callers`. */
uint32_t frames_encode(struct encoder *encoder, uint32_t callers,
		       const struct unwound_frame *frames, size_t count);
