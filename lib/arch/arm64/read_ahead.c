/* frame_exit.h for A64. Wherever the code leaves, the return address is in lr. */
#include "arch/arm64/parts.h"
#include "arch/frame_values.h"

#define WORD 8L
#define GENERAL_COUNT 32
#define WINDOW_SIZE 64 /* Aligned, so that it is readable whole or not at all. */
/* An epilogue is not left half read: the limit gives way this far after the stack shrinks. */
#define EPILOGUE_LENGTH 8
#define CALLER_SAVED_MASK (0x7ffffu | 1u << A64_LR)

struct machine_state {
	uint64_t ip;
	struct frame_value registers[GENERAL_COUNT];
	struct frame_stores stores;
};

struct run {
	const struct frame_exit_query *query;
	struct machine_state now;
	struct machine_state untaken; /* At the furthest forward branch: the way out of a loop. */
	uint64_t window_start;
	unsigned char window[WINDOW_SIZE];
};

static bool fetch(struct run *run, uint32_t *ret)
{
	uint64_t start = run->now.ip & -(uint64_t)WINDOW_SIZE;
	if (run->now.ip % A64_SIZE ||
	    (start != run->window_start &&
	     !run->query->read(run->query->arg, start, run->window, WINDOW_SIZE)))
		return false;
	run->window_start = start;
	*ret = a64_word(run->window + run->now.ip % WINDOW_SIZE);
	return true;
}

static void forget(struct machine_state *state, uint32_t registers)
{
	for (size_t i = 0; i < GENERAL_COUNT; i++)
		if (registers >> i & 1)
			state->registers[i] = FRAME_VALUE_UNKNOWN;
}

static void transfer_execute(struct machine_state *state, const struct a64_transfer *transfer)
{
	struct frame_value base = state->registers[transfer->base];
	for (int i = 0; transfer->is_general && i < transfer->count; i++) {
		struct frame_value address = value_add(base, transfer->offset + i * WORD);
		struct frame_value zero = FRAME_VALUE_UNKNOWN;
		unsigned number = transfer->registers[i];
		struct frame_value *value = number == A64_SP ? &zero : &state->registers[number];
		if (transfer->loads)
			*value = transfer->is_whole ? value_load(&state->stores, address)
						    : FRAME_VALUE_UNKNOWN;
		else if (transfer->is_whole)
			value_store(&state->stores, address, *value);
	}
	if (transfer->advance)
		state->registers[transfer->base] = value_add(base, transfer->advance);
}

/* Carries out an instruction that goes on to the next. */
static void execute(struct machine_state *state, uint32_t word)
{
	struct frame_value *registers = state->registers;
	struct a64_transfer transfer;
	int64_t addend;
	bool moves = (word & 0xffe0ffe0) == 0xaa0003e0;
	if (a64_transfer_decode(word, &transfer))
		transfer_execute(state, &transfer);
	else if (a64_addend(word, &addend))
		registers[a64_rd(word)] = value_add(registers[a64_rn(word)], addend);
	else if (moves && a64_rm(word) != A64_SP && a64_rd(word) != A64_SP)
		registers[a64_rd(word)] = registers[a64_rm(word)];
	else
		forget(state, a64_written(word));
}

/* First takes down a frame of this size, whose last two words are fp and lr. */
static struct frame_exit exit_frame(struct run *run, enum frame_exit_kind kind, int64_t size)
{
	struct frame_value *registers = run->now.registers;
	if (size >= 2 * WORD)
		transfer_execute(&run->now, &(struct a64_transfer){ A64_SP,
								    2,
								    { A64_FP, A64_LR },
								    true,
								    true,
								    true,
								    size - 2 * WORD,
								    size });
	return (struct frame_exit){
		.kind = kind,
		.ip = registers[A64_LR],
		.sp = registers[A64_SP],
		.fp = registers[A64_FP],
		.target = FRAME_VALUE_UNKNOWN,
		.watched = registers[run->query->watched_register % GENERAL_COUNT],
	};
}

/* False if the jump leaves the function. */
static bool jump(struct run *run, uint64_t target, bool conditional)
{
	bool inside = target >= run->query->start && target < run->query->end;
	if (conditional) {
		if (inside && target > run->now.ip &&
		    (run->untaken.ip < run->now.ip || target > run->untaken.ip)) {
			run->untaken = run->now;
			run->untaken.ip = target;
		}
		return true;
	}
	if (inside && target < run->now.ip && run->untaken.ip >= run->now.ip) {
		run->now = run->untaken;
		run->untaken.ip = 0;
	} else {
		run->now.ip = target;
	}
	return inside;
}

/* brk, hlt, udf and their like, after which nothing runs. */
static bool traps(uint32_t word)
{
	return word >> 24 == 0xd4 || word >> 16 == 0;
}

struct frame_exit arm64_read_ahead(const struct frame_exit_query *query, uint64_t ip,
				   bool stops_at_new_frame)
{
	struct run run = { .query = query, .now = { .ip = ip }, .window_start = 1 };
	struct frame_value *registers = run.now.registers;
	for (uint8_t i = 0; i < GENERAL_COUNT; i++)
		registers[i].base = i == A64_SP ? FRAME_BASE_SP : i == A64_FP ? FRAME_BASE_FP : i;
	unsigned limit = query->instruction_limit, last = limit + 2 * EPILOGUE_LENGTH;
	uint32_t word;
	for (unsigned count = 0; count < MIN(limit, last) && fetch(&run, &word); count++) {
		struct frame_value sp = registers[A64_SP];
		int64_t distance, addend;
		unsigned kind = a64_flow(word, &distance);
		uint64_t target = run.now.ip + (uint64_t)distance;
		run.now.ip += A64_SIZE;
		if (kind == INSTRUCTION_RETURN) {
			/* With authentication, the field does not name lr. */
			if (a64_rn(word) != A64_SP)
				registers[A64_LR] = registers[a64_rn(word)];
			return exit_frame(&run, EXIT_RETURNS, 0);
		}
		if (stops_at_new_frame && !query->frame_size && a64_addend(word, &addend) &&
		    a64_rd(word) == A64_FP && a64_rn(word) == A64_SP)
			return exit_frame(&run, EXIT_BUILDS_FRAME, addend + 2 * WORD);
		if (kind == INSTRUCTION_CALL ? !query->through_calls
					     : kind == INSTRUCTION_OTHER && traps(word))
			break;
		if (kind == INSTRUCTION_CALL)
			forget(&run.now, CALLER_SAVED_MASK);
		else if (kind != INSTRUCTION_JUMP && kind != INSTRUCTION_BRANCH)
			execute(&run.now, word);
		else if (word >> 25 == 0xd6 >> 1)
			return exit_frame(&run, EXIT_JUMPS_BY_DATA, query->frame_size);
		else if (!jump(&run, target, kind == INSTRUCTION_BRANCH))
			return exit_frame(&run, EXIT_JUMPS_AWAY, 0);
		if (registers[A64_SP].base != sp.base || registers[A64_SP].offset > sp.offset)
			limit = MAX(limit, count + EPILOGUE_LENGTH);
	}
	return exit_frame(&run, EXIT_NOT_FOUND, query->frame_size);
}
