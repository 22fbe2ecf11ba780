/* Turns registers and a copy of a stack into frames. */
#pragma once

#include "format/encoder.h"
#include "model/model.h"
#include "symbols/inspector.h"

/* DWARF's numbers for x86-64. A 32-bit task's registers go in their wider namesakes. */
enum unwind_register {
	UNWIND_AX,
	UNWIND_DX,
	UNWIND_CX,
	UNWIND_BX,
	UNWIND_SI,
	UNWIND_DI,
	UNWIND_BP,
	UNWIND_SP,
	UNWIND_R8, /* And so on to R15. */
	UNWIND_IP = 16,
	UNWIND_REGISTER_COUNT,
};

struct stack_piece {
	uint64_t address;
	struct bytes bytes;
};

struct stack_snapshot {
	uint64_t registers[UNWIND_REGISTER_COUNT];
	bool is_32bit;
	bool ip_is_return;		  /* The registers are a caller's. */
	const struct stack_piece *pieces; /* In any order, with holes between them. */
	size_t piece_count;
	/* What to say if the walk needs memory above the last piece. */
	enum cut_reason end_reason;
};

/* Makes it the snapshot of the caller of the function whose frame pointer this is. */
bool snapshot_leave_frame(struct stack_snapshot *snapshot, uint64_t frame);
/* The same for a function that is at its return instruction. */
bool snapshot_return(struct stack_snapshot *snapshot);

struct unwound_frame {
	struct object *object; /* Borrowed; NULL as encoder_frame() takes it. */
	struct frame_key key;
};

struct unwinder;

/* Borrows the inspector, which no other thread may use: an encoder's namer needs its own. */
struct tracer_error *unwinder_create(struct inspector *inspector, struct unwinder **ret);
void unwinder_destroy(struct unwinder *unwinder); /* Accepts NULL. */
DEFINE_GUARD(struct unwinder, unwinder_destroy)

/*
 * The frames, innermost first; the last is FRAME_TRUNCATED if the walk was cut. They last until
 * the next call. The processes given to one unwinder must all be of one model.
 */
const struct unwound_frame *unwinder_walk(struct unwinder *unwinder, const struct process *process,
					  const struct stack_snapshot *snapshot, size_t *count);

/* The frame of one code address. flags is 0 or FRAME_RETURN. */
struct unwound_frame unwinder_frame(struct unwinder *unwinder, const struct process *process,
				    uint64_t address, uint32_t flags);
/* The frame of a global variable's address; its object is NULL if no ELF object holds it. */
struct unwound_frame unwinder_data_frame(const struct process *process, uint64_t address);

/* Forgets the objects that no walk has passed since the last call. Call it as a segment begins. */
void unwinder_trim(struct unwinder *unwinder);

/* The id of the stack that has these frames, innermost first, called from the stack `callers`. */
uint32_t frames_encode(struct encoder *encoder, uint32_t callers,
		       const struct unwound_frame *frames, size_t count);
