/* The part of DWARF's stack machine that unwind tables use. It has no branches, so it ends. */
#include <dwarf.h>

#include "base/cursor.h"
#include "unwind/step.h"

#define VALUE_STACK_SIZE 16

struct evaluation {
	uint64_t values[VALUE_STACK_SIZE];
	size_t depth;
	bool failed;
};

static void push(struct evaluation *state, uint64_t value)
{
	state->failed |= state->depth == VALUE_STACK_SIZE;
	if (!state->failed)
		state->values[state->depth++] = value;
}

static uint64_t peek(struct evaluation *state, uint64_t below)
{
	state->failed |= below >= state->depth;
	return state->failed ? 0 : state->values[state->depth - 1 - below];
}

static uint64_t pop(struct evaluation *state)
{
	uint64_t value = peek(state, 0);
	state->depth -= !state->failed;
	return value;
}

static uint64_t combine(struct evaluation *state, unsigned operation)
{
	uint64_t b = pop(state), a = pop(state);
	switch (operation) {
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_ge:
		return (int64_t)a >= (int64_t)b;
	case DW_OP_gt:
		return (int64_t)a > (int64_t)b;
	case DW_OP_le:
		return (int64_t)a <= (int64_t)b;
	case DW_OP_lt:
		return (int64_t)a < (int64_t)b;
	default:
		state->failed = true;
		return 0;
	}
}

static uint64_t register_value(struct evaluation *state, const struct stack_walk *walk,
			       uint64_t number)
{
	state->failed |= number > walk->abi.ip;
	return state->failed ? 0 : walk->registers[number];
}

/* The value that the operation leaves on the stack. */
static uint64_t operate(struct evaluation *state, struct stack_walk *walk, unsigned operation,
			uint64_t first, uint64_t second)
{
	uint64_t word = 0;
	switch (operation) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return operation - DW_OP_lit0;
	case DW_OP_const1u ... DW_OP_consts:
		return first;
	case DW_OP_breg0 ... DW_OP_breg31:
		return register_value(state, walk, operation - DW_OP_breg0) + first;
	case DW_OP_bregx:
		return register_value(state, walk, first) + second;
	case DW_OP_plus_uconst:
		return pop(state) + first;
	case DW_OP_neg:
		return 0 - pop(state);
	case DW_OP_not:
		return ~pop(state);
	case DW_OP_dup:
		return peek(state, 0);
	case DW_OP_over:
		return peek(state, 1);
	case DW_OP_pick:
		return peek(state, first);
	case DW_OP_deref:
		if (!walk_read(walk, pop(state), &word))
			state->failed = true;
		return word;
	default:
		return combine(state, operation);
	}
}

bool expression_evaluate(struct stack_walk *walk, struct bytes operations, uint64_t cfa,
			 uint64_t *ret)
{
	struct evaluation state = { .depth = 0 };
	struct cursor cur = cursor_of(operations);
	while (cursor_left(&cur) && !cur.failed && !state.failed) {
		unsigned operation = cursor_u8(&cur);
		uint64_t first = cursor_varint(&cur), second = cursor_varint(&cur);
		if (operation == DW_OP_call_frame_cfa)
			push(&state, cfa);
		else if (operation == DW_OP_drop)
			pop(&state);
		else if (operation != DW_OP_nop)
			push(&state, operate(&state, walk, operation, first, second));
	}
	*ret = pop(&state);
	if (walk->abi.word_size == 4)
		*ret = (uint32_t)*ret;
	return !cur.failed && !state.failed;
}
