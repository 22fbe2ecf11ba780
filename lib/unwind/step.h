/* From one frame's registers to its caller's, by a rule of symbols/rules.h. */
#pragma once

#include "arch/arch.h"

#define QUICK_RULE_LIMIT 12

/* What nearly every rule is: a register plus a constant, and registers saved below that. */
struct quick_rule {
	int32_t cfa_offset;
	uint8_t cfa_register;
	uint8_t count; /* 0 if the rule is of another kind. The first is the return address. */
	uint8_t registers[QUICK_RULE_LIMIT];
	int16_t offsets[QUICK_RULE_LIMIT];
};

struct quick_rule quick_rule_of(struct bytes rule, const struct abi *abi);
/* False, with nothing changed, where step_by_rule() must decide. */
static inline bool step_quickly(struct stack_walk *walk, const struct quick_rule *rule)
{
	uint64_t *registers = walk->registers, ip;
	uint64_t cfa = registers[rule->cfa_register] + (uint64_t)(int64_t)rule->cfa_offset;
	if (!rule->count || cfa <= registers[walk->abi.sp] ||
	    !walk_read(walk, cfa + (uint64_t)(int64_t)rule->offsets[0], &ip) || !ip)
		return false;
	for (unsigned i = 1; i < rule->count; i++)
		walk_read(walk, cfa + (uint64_t)(int64_t)rule->offsets[i],
			  &registers[rule->registers[i]]);
	registers[walk->abi.sp] = cfa;
	registers[walk->abi.ip] = registers[walk->abi.link] = ip & walk->abi.arch->address_mask;
	walk->ip_is_return = true;
	walk->followed_frame_pointer = false;
	return true;
}

/*
 * Where return addresses are not pushed, a frame pointer may lie anywhere in its frame, so to
 * follow one gives only a lower bound for the caller's sp. This raises it, by the caller's own
 * rule.
 */
void walk_find_stack_pointer(struct stack_walk *walk, const struct quick_rule *rule);

/* Follows a rule that is not empty. */
enum step step_by_rule(struct stack_walk *walk, struct bytes rule, struct code_reader *code);

/* Evaluates a DWARF expression, in the encoding of symbols/rules.h. */
bool expression_evaluate(struct stack_walk *walk, struct bytes operations, uint64_t cfa,
			 uint64_t *ret);
