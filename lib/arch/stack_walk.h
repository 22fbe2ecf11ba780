/* A copy of a thread's registers and stack, and a walk's place in it. */
#pragma once

#include "base/util.h"
#include "format/object.h"

#define REGISTER_LIMIT 33

struct arch;

/* The DWARF numbers of the registers that have a role, in one kind of program. */
struct abi {
	const struct arch *arch;
	uint8_t word_size, sp, fp;
	uint8_t link; /* Where unwind tables put the return address. Equal to ip once it is used up.
		       */
	uint8_t ip;   /* The highest number. */
	uint8_t syscall_argument; /* The first. */
};

struct stack_piece {
	uint64_t address;
	struct bytes bytes;
};

struct stack_snapshot {
	const struct abi *abi;
	uint64_t registers[REGISTER_LIMIT];
	bool ip_is_return; /* The registers are a caller's. */
	/* The kernel was at work, and may have been handling a breakpoint before or at ip. */
	bool follows_breakpoint, at_breakpoint;
	const struct stack_piece *pieces; /* In any order, with holes between them. */
	size_t piece_count;
	/* What to say if the walk needs memory above the last piece. */
	enum cut_reason end_reason;
};

struct stack_walk {
	struct abi abi;
	uint64_t registers[REGISTER_LIMIT];
	bool ip_is_return;
	bool followed_frame_pointer; /* In the last step. */
	const struct stack_snapshot *snapshot;
	struct stack_piece piece; /* The one that was read last. */
	bool missed;		  /* A read found nothing, at missed_address. */
	uint64_t missed_address;
};

enum step {
	STEP_DONE,
	STEP_OUTERMOST,
	STEP_FAILED, /* The registers are as they were. */
};

#define CODE_MARGIN 8

/* What a step may ask about the process's code. */
struct code_reader {
	bool (*is_code)(struct code_reader *reader, uint64_t address);
	/* The file's byte at the address, with CODE_MARGIN more on each side; or NULL. */
	const unsigned char *(*bytes)(struct code_reader *reader, uint64_t address);
};

void walk_init(struct stack_walk *walk, const struct stack_snapshot *snapshot);
bool walk_read_slowly(struct stack_walk *walk, uint64_t address, uint64_t *ret);

/* Reads one word of the stack. */
static inline bool walk_read(struct stack_walk *walk, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - walk->piece.address;
	size_t size = walk->piece.bytes.size;
	if (unlikely(offset >= size || size - offset < 8 || walk->abi.word_size != 8))
		return walk_read_slowly(walk, address, ret);
	memcpy(ret, walk->piece.bytes.data + offset, 8);
	return true;
}

/* Makes it the snapshot of the caller of the hook whose THIS_FRAME this is; see target_arch.h. */
bool snapshot_leave_frame(struct stack_snapshot *snapshot, uint64_t frame);
/* The same for a function that is at its return instruction. */
bool snapshot_return(struct stack_snapshot *snapshot);
