#include "unwind/step.h"

#include "base/cursor.h"
#include "symbols/rules.h"

static bool piece_holds(const struct stack_piece *piece, uint64_t address)
{
	return address - piece->address < piece->bytes.size;
}

static bool walk_choose_piece(struct walk *walk, uint64_t address)
{
	if (piece_holds(&walk->piece, address))
		return true;
	for (size_t i = 0; i < walk->snapshot->piece_count; i++) {
		if (piece_holds(&walk->snapshot->pieces[i], address)) {
			walk->piece = walk->snapshot->pieces[i];
			return true;
		}
	}
	walk->missed = true;
	walk->missed_address = address;
	return false;
}

/* A byte at a time, since a word may lie across two pieces. */
bool walk_read_slowly(struct walk *walk, uint64_t address, uint64_t *ret)
{
	uint64_t word = 0;
	for (unsigned i = 0; i < walk->machine.word_size; i++, address++) {
		if (!walk_choose_piece(walk, address))
			return false;
		word |= (uint64_t)walk->piece.bytes.data[address - walk->piece.address] << 8 * i;
	}
	*ret = word;
	return true;
}

/* Consumes the value's operands even if it fails. */
static inline bool value_read(struct walk *walk, struct cursor *rule, uint64_t cfa, uint64_t *ret)
{
	unsigned kind = cursor_u8(rule);
	if (likely(kind == VALUE_AT_CFA))
		return walk_read(walk, cfa + zigzag_decode(cursor_varint(rule)), ret);
	if (likely(kind == VALUE_REGISTER)) {
		unsigned number = cursor_u8(rule);
		uint64_t addend = zigzag_decode(cursor_varint(rule));
		if (number > walk->machine.ip)
			return false;
		*ret = walk->registers[number] + addend;
		return true;
	}
	uint64_t value;
	if (!expression_evaluate(walk, cursor_sized(rule), cfa, &value))
		return false;
	if (kind == VALUE_AT_EXPRESSION)
		return walk_read(walk, value, ret);
	*ret = value;
	return true;
}

enum step step_by_rule(struct walk *walk, struct bytes bytes, struct code_reader *code)
{
	struct cursor rule = cursor_of(bytes);
	struct machine machine = walk->machine;
	unsigned kind = cursor_u8(&rule);
	if (kind == RULE_OUTERMOST)
		return STEP_OUTERMOST;
	if (kind == RULE_STUB)
		return step_from_stub(walk, code);

	uint64_t cfa, caller[UNWIND_REGISTER_COUNT];
	if (!value_read(walk, &rule, 0, &cfa))
		return STEP_FAILED;
	memcpy(caller, walk->registers, sizeof(caller));
	caller[machine.sp] = cfa;
	bool found_ip = false;
	while (cursor_left(&rule) && !rule.failed) {
		unsigned number = cursor_u8(&rule);
		if (number > machine.ip)
			return STEP_FAILED;
		/*
		 * In an epilogue the rules still place a register in the slot that it was popped
		 * from, which may not have been copied; the register then has the value already.
		 */
		if (value_read(walk, &rule, cfa, &caller[number]) && number == machine.ip)
			found_ip = true;
	}
	if (!found_ip || rule.failed ||
	    (caller[machine.sp] == walk->registers[machine.sp] &&
	     caller[machine.ip] == walk->registers[machine.ip]))
		return STEP_FAILED;
	/* Thread and fiber libraries end a stack so. */
	if (!caller[machine.ip])
		return STEP_OUTERMOST;
	memcpy(walk->registers, caller, sizeof(caller));
	walk->ip_is_return = kind != RULE_SIGNAL;
	walk->followed_frame_pointer = false;
	return STEP_DONE;
}
