#include "unwind/step.h"

#include "base/cursor.h"
#include "symbols/rules.h"

#define FRAME_SIZE_LIMIT (16 * MIB)

/* Consumes the value's operands even if it fails. */
static inline bool value_read(struct stack_walk *walk, struct cursor *rule, uint64_t cfa,
			      uint64_t *ret)
{
	unsigned kind = cursor_u8(rule);
	if (likely(kind == VALUE_AT_CFA))
		return walk_read(walk, cfa + zigzag_decode(cursor_varint(rule)), ret);
	if (likely(kind == VALUE_REGISTER)) {
		unsigned number = cursor_u8(rule);
		uint64_t addend = zigzag_decode(cursor_varint(rule));
		if (number > walk->abi.ip)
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

enum step step_by_rule(struct stack_walk *walk, struct bytes bytes, struct code_reader *code)
{
	struct cursor rule = cursor_of(bytes);
	struct abi abi = walk->abi;
	unsigned kind = cursor_u8(&rule);
	if (kind == RULE_OUTERMOST)
		return STEP_OUTERMOST;
	if (kind == RULE_STUB)
		return abi.arch->step_from_stub(walk, code);

	uint64_t cfa, caller[REGISTER_LIMIT];
	if (!value_read(walk, &rule, 0, &cfa))
		return STEP_FAILED;
	memcpy(caller, walk->registers, sizeof(caller));
	caller[abi.sp] = cfa;
	/* A link register holds the return address until the function makes a call. */
	bool found_ip = caller[abi.link] != caller[abi.ip], ip_has_rule = false;
	while (cursor_left(&rule) && !rule.failed) {
		unsigned number = cursor_u8(&rule);
		if (number > abi.ip)
			return STEP_FAILED;
		/*
		 * In an epilogue the rules still place a register in the slot that it was popped
		 * from, which may not have been copied; the register then has the value already.
		 */
		if (value_read(walk, &rule, cfa, &caller[number]) && number == abi.link)
			found_ip = true;
		ip_has_rule |= number == abi.ip;
	}
	caller[abi.link] &= abi.arch->address_mask;
	caller[abi.ip] = caller[ip_has_rule ? abi.ip : abi.link];
	if (!found_ip || rule.failed ||
	    (caller[abi.sp] == walk->registers[abi.sp] &&
	     caller[abi.ip] == walk->registers[abi.ip]))
		return STEP_FAILED;
	/* Thread and fiber libraries end a stack so. Under a signal, it is a call to address 0. */
	if (!caller[abi.ip])
		return kind == RULE_SIGNAL ? STEP_FAILED : STEP_OUTERMOST;
	memcpy(walk->registers, caller, sizeof(caller));
	walk->ip_is_return = kind != RULE_SIGNAL;
	walk->followed_frame_pointer = false;
	return STEP_DONE;
}

void walk_find_stack_pointer(struct stack_walk *walk, const struct quick_rule *rule)
{
	const struct abi *abi = &walk->abi;
	if (abi->link == abi->ip || !walk->ip_is_return || rule->cfa_register != abi->sp)
		return;
	for (unsigned i = 1; i < rule->count; i++) {
		uint64_t sp = walk->registers[abi->fp] -
			      (uint64_t)((int64_t)rule->offsets[i] + rule->cfa_offset);
		if (rule->registers[i] == abi->fp &&
		    rule->offsets[i] + abi->word_size == rule->offsets[0] &&
		    sp - walk->registers[abi->sp] < FRAME_SIZE_LIMIT)
			walk->registers[abi->sp] = sp;
	}
}

struct quick_rule quick_rule_of(struct bytes bytes, const struct abi *abi)
{
	struct cursor rule = cursor_of(bytes);
	struct quick_rule quick = { .count = 1 }, none = { 0 };
	if (!bytes.size || cursor_u8(&rule) != RULE_CALL || cursor_u8(&rule) != VALUE_REGISTER)
		return none;
	quick.cfa_register = cursor_u8(&rule);
	int64_t cfa_offset = (int64_t)zigzag_decode(cursor_varint(&rule));
	quick.cfa_offset = (int32_t)cfa_offset;
	while (cursor_left(&rule) && !rule.failed) {
		uint8_t number = cursor_u8(&rule), kind = cursor_u8(&rule);
		int64_t offset = (int64_t)zigzag_decode(cursor_varint(&rule));
		unsigned place = number == abi->link ? 0 : quick.count++;
		if (kind != VALUE_AT_CFA || number > abi->ip || number == abi->sp ||
		    offset != (int16_t)offset || place == QUICK_RULE_LIMIT)
			return none;
		quick.registers[place] = number;
		quick.offsets[place] = (int16_t)offset;
	}
	bool whole = !rule.failed && quick.registers[0] == abi->link &&
		     quick.cfa_register <= abi->ip && quick.cfa_offset == cfa_offset;
	return whole ? quick : none;
}
