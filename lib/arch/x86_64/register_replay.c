#include "arch/x86_64/register_replay.h"

#include <Zydis/Zydis.h>

#define STEP_LIMIT 64 /* Of the search, which may otherwise go round between two instructions. */

struct step {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint32_t written;
	uint64_t end;
};

struct replay {
	struct step steps[REPLAY_INSN_LIMIT];
	size_t count;
	const struct x86_registers *after;
	unsigned effort;
};

static bool register_before(struct replay *replay, size_t index, unsigned number, uint64_t *ret);

static uint64_t cut_to(uint64_t value, unsigned bits)
{
	return bits < 64 ? value & ((1ULL << bits) - 1) : value;
}

/* Narrower ones leave the rest of the register as it was, and are not worth following. */
static bool is_wide_register(ZydisRegister reg)
{
	ZydisRegisterClass class = ZydisRegisterGetClass(reg);
	return class == ZYDIS_REGCLASS_GPR32 || class == ZYDIS_REGCLASS_GPR64;
}

static bool part_before(struct replay *replay, size_t index, ZydisRegister reg, uint64_t *ret)
{
	*ret = reg == ZYDIS_REGISTER_RIP ? replay->steps[index].end : 0;
	return reg == ZYDIS_REGISTER_NONE || reg == ZYDIS_REGISTER_RIP ||
	       (is_wide_register(reg) &&
		register_before(replay, index, (unsigned)ZydisRegisterGetId(reg), ret));
}

/* What a source operand was: a constant, a register, or the address that lea computes. */
static bool operand_before(struct replay *replay, size_t index, size_t which, uint64_t *ret)
{
	const struct step *step = &replay->steps[index];
	const ZydisDecodedOperand *operand = &step->operands[which];
	uint64_t base, scaled;
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		*ret = operand->imm.value.u;
		return true;
	}
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return part_before(replay, index, operand->reg.value, ret);
	if (step->insn.mnemonic != ZYDIS_MNEMONIC_LEA ||
	    !part_before(replay, index, operand->mem.base, &base) ||
	    !part_before(replay, index, operand->mem.index, &scaled))
		return false;
	*ret = cut_to(base + scaled * operand->mem.scale + (uint64_t)operand->mem.disp.value,
		      step->insn.address_width);
	return true;
}

static bool arithmetic(ZydisMnemonic mnemonic, unsigned bits, uint64_t a, uint64_t b, uint64_t *ret)
{
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
		return *ret = a + b, true;
	case ZYDIS_MNEMONIC_SUB:
		return *ret = a - b, true;
	case ZYDIS_MNEMONIC_AND:
		return *ret = a & b, true;
	case ZYDIS_MNEMONIC_XOR:
		return *ret = a ^ b, true;
	case ZYDIS_MNEMONIC_SHL:
		return *ret = a << b % bits, true;
	case ZYDIS_MNEMONIC_SHR:
		return *ret = cut_to(a, bits) >> b % bits, true;
	default:
		return false;
	}
}

static bool writes_register(const struct step *step, unsigned number)
{
	const ZydisDecodedOperand *target = &step->operands[0];
	return step->insn.operand_count >= 2 && target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       is_wide_register(target->reg.value) && step->written == 1U << number &&
	       (unsigned)ZydisRegisterGetId(target->reg.value) == number;
}

/* Runs the instruction again. */
static bool result_of(struct replay *replay, size_t index, unsigned number, uint64_t *ret)
{
	const struct step *step = &replay->steps[index];
	ZydisMnemonic mnemonic = step->insn.mnemonic;
	unsigned bits = step->operands[0].size;
	uint64_t old, value;
	if (!writes_register(step, number) || !operand_before(replay, index, 1, &value))
		return false;
	if (mnemonic == ZYDIS_MNEMONIC_MOVSXD || mnemonic == ZYDIS_MNEMONIC_CDQE)
		value = (uint64_t)(int32_t)value;
	else if (mnemonic != ZYDIS_MNEMONIC_MOV && mnemonic != ZYDIS_MNEMONIC_LEA &&
		 (!arithmetic(mnemonic, bits, 0, 0, &old) ||
		  !operand_before(replay, index, 0, &old) ||
		  !arithmetic(mnemonic, bits, old, value, &value)))
		return false;
	*ret = cut_to(value, bits);
	return true;
}

/* Runs it backwards, which a 64-bit addition of something else allows. */
static bool input_of(struct replay *replay, size_t index, unsigned number, uint64_t *ret)
{
	const struct step *step = &replay->steps[index];
	const ZydisDecodedOperand *source = &step->operands[1];
	ZydisMnemonic mnemonic = step->insn.mnemonic;
	uint64_t result, amount;
	if ((mnemonic != ZYDIS_MNEMONIC_ADD && mnemonic != ZYDIS_MNEMONIC_SUB) ||
	    !writes_register(step, number) || step->operands[0].size != 64 ||
	    (source->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	     source->reg.value == step->operands[0].reg.value) ||
	    !operand_before(replay, index, 1, &amount) ||
	    !register_before(replay, index + 1, number, &result))
		return false;
	*ret = mnemonic == ZYDIS_MNEMONIC_ADD ? result - amount : result + amount;
	return true;
}

static bool register_before(struct replay *replay, size_t index, unsigned number, uint64_t *ret)
{
	size_t next = index, last = index;
	while (next < replay->count && !(replay->steps[next].written & 1U << number))
		next++;
	if (next == replay->count) {
		*ret = replay->after->value[number];
		return true;
	}
	if (++replay->effort > STEP_LIMIT)
		return false;
	while (last && !(replay->steps[last - 1].written & 1U << number))
		last--;
	return (last && result_of(replay, last - 1, number, ret)) ||
	       input_of(replay, next, number, ret);
}

static bool replay_decode(struct replay *replay, struct bytes code)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (; code.size && replay->count < REPLAY_INSN_LIMIT; replay->count++) {
		struct step *step = &replay->steps[replay->count];
		struct x86_insn insn;
		if (!x86_decode(code, &insn) ||
		    !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size,
							 &step->insn, step->operands)))
			return false;
		code = (struct bytes){ code.data + insn.length, code.size - insn.length };
		step->written = insn.written_registers & ~(1U << X86_RIP);
		step->end = replay->after->value[X86_RIP] - code.size;
	}
	return replay->count && !code.size;
}

bool replay_registers(struct bytes code, const struct x86_registers *after, uint32_t wanted,
		      struct x86_registers *ret)
{
	struct replay replay = { .after = after };
	if (!replay_decode(&replay, code))
		return false;
	for (unsigned number = 0; number < X86_RIP; number++)
		if ((wanted & 1U << number) &&
		    !register_before(&replay, replay.count - 1, number, &ret->value[number]))
			return false;
	return true;
}
