#include "runtimes/chain/program.h"

#include "base/util.h"

void chain_put(struct chain_program *program, enum chain_op op, unsigned to, unsigned x, unsigned y,
	       int64_t value)
{
	bool is_window = op == CHAIN_LOAD || op == CHAIN_HASH;
	program->failed |= program->count == CHAIN_PROGRAM_LIMIT || value != (int32_t)value ||
			   MAX(to, MAX(x, y)) >= CHAIN_WORD_COUNT ||
			   (is_window && y > CHAIN_WINDOW_LIMIT) ||
			   (op == CHAIN_LOAD && to + y > CHAIN_WORD_COUNT);
	if (!program->failed)
		program->instructions[program->count++] =
			(struct chain_instruction){ op, to, x, y, (int32_t)value };
}

void chain_label(struct chain_program *program, unsigned label)
{
	program->labels[label] = (uint8_t)program->count;
}

bool chain_finish(struct chain_program *program)
{
	chain_put(program, CHAIN_STOP, 0, 0, 0, 0);
	for (size_t i = 0; i < program->count; i++) {
		struct chain_instruction *jump = &program->instructions[i];
		if (jump->op >= CHAIN_JUMP_IF_EQUAL && jump->op <= CHAIN_JUMP_IF_BELOW)
			jump->to = program->labels[jump->to];
	}
	return !program->failed;
}

void chain_set(struct chain_program *program, unsigned to, uint64_t constant)
{
	chain_put(program, CHAIN_APPEND, to, CHAIN_ZERO, 0, (int32_t)(constant >> 32));
	chain_put(program, CHAIN_APPEND, to, to, 0, (int32_t)constant);
}

struct chain_window chain_load_offsets(struct chain_program *program, unsigned to, unsigned base,
				       const int64_t *offsets, size_t count)
{
	int64_t first = offsets[0], last = offsets[0];
	for (size_t i = 1; i < count; i++) {
		first = MIN(first, offsets[i]);
		last = MAX(last, offsets[i]);
	}
	first &= ~(int64_t)7;
	struct chain_window window = { to, (unsigned)((last - first) / 8 + 1), first };
	chain_put(program, CHAIN_LOAD, to, base, window.count, first);
	return window;
}

void chain_extract(struct chain_program *program, unsigned to, struct chain_window window,
		   int64_t offset, unsigned bits)
{
	chain_put(program, CHAIN_FIELD, to, chain_word(window, offset), (unsigned)(offset & 7) * 8,
		  ((int64_t)1 << bits) - 1);
}

void chain_set_seed(struct chain_program *program, unsigned to)
{
	chain_put(program, CHAIN_APPEND, to, CHAIN_PID, 0, (int32_t)now_ns());
}
