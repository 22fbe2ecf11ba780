#include "arch/frame_exit.h"

#include <Zydis/Zydis.h>

#include "arch/frame_values.h"
#include "arch/x86_64/x86.h"
#include "base/util.h"

#define WORD 8
#define GENERAL_COUNT 16
#define WINDOW_SIZE 256
#define WINDOW_ALIGNMENT 64
/* An epilogue is not left half read: the limit gives way this far after the stack shrinks. */
#define EPILOGUE_LENGTH 8
#define CALLER_SAVED_MASK 0x0fc7u /* rax, rcx, rdx, rsi, rdi and r8 to r11 */

static const struct frame_value unknown = { .base = FRAME_BASE_UNKNOWN };

struct machine_state {
	uint64_t ip;
	struct frame_value registers[GENERAL_COUNT];
	struct frame_stores stores;
	/* A stack pointer that cannot be followed gets a base of its own, above the known ones. */
	uint8_t last_base;
};

struct run {
	const struct frame_exit_query *query;
	struct machine_state now;
	struct machine_state untaken; /* At the furthest forward branch: the way out of a loop. */
	uint64_t window_start;
	size_t window_size;
	unsigned char window[WINDOW_SIZE];
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static const uint8_t initial_bases[GENERAL_COUNT] = {
	0, 2, 1, 3, FRAME_BASE_SP, FRAME_BASE_FP, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15,
};

/* The stack pointer, in a form that stores and loads can be relative to. */
static struct frame_value *stack_pointer(struct machine_state *state)
{
	struct frame_value *sp = &state->registers[X86_RSP];
	if ((sp->loaded || sp->base == FRAME_BASE_UNKNOWN || sp->base < FRAME_BASE_SP) &&
	    state->last_base < UINT8_MAX)
		*sp = (struct frame_value){ .base = ++state->last_base };
	return sp;
}

static void push(struct machine_state *state, struct frame_value value)
{
	struct frame_value *sp = stack_pointer(state);
	*sp = value_add(*sp, -WORD);
	value_store(&state->stores, *sp, value);
}

static struct frame_value pop(struct machine_state *state)
{
	struct frame_value *sp = &state->registers[X86_RSP],
			   value = value_load(&state->stores, *sp);
	*sp = value_add(*sp, WORD);
	return value;
}

/* The number of a whole general register, or -1. */
static int whole_register(ZydisRegister reg)
{
	return ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_GPR64 ? ZydisRegisterGetId(reg) : -1;
}

static int operand_register(const ZydisDecodedOperand *op)
{
	return op->type == ZYDIS_OPERAND_TYPE_REGISTER ? whole_register(op->reg.value) : -1;
}

static struct frame_value operand_address(const struct machine_state *state,
					  const ZydisDecodedOperand *op)
{
	int base = whole_register(op->mem.base);
	if (base < 0 || op->mem.index != ZYDIS_REGISTER_NONE)
		return unknown;
	return value_add(state->registers[base], op->mem.disp.value);
}

static struct frame_value operand_value(const struct machine_state *state,
					const ZydisDecodedOperand *op)
{
	if (op->type == ZYDIS_OPERAND_TYPE_MEMORY && op->size == WORD * 8)
		return value_load(&state->stores, operand_address(state, op));
	return operand_register(op) < 0 ? unknown : state->registers[operand_register(op)];
}

static void operand_set(struct machine_state *state, const ZydisDecodedOperand *op,
			struct frame_value value)
{
	if (op->type == ZYDIS_OPERAND_TYPE_MEMORY && op->size == WORD * 8)
		value_store(&state->stores, operand_address(state, op), value);
	if (op->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return;
	int number = whole_register(
		ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, op->reg.value));
	if (number >= 0)
		state->registers[number] = op->size == WORD * 8 ? value : unknown;
}

/* Carries out an instruction that goes on to the next. */
static void execute(struct run *run)
{
	struct machine_state *state = &run->now;
	const ZydisDecodedOperand *to = &run->operands[0], *from = &run->operands[1];
	switch (run->insn.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		return push(state, operand_value(state, to));
	case ZYDIS_MNEMONIC_PUSHFQ:
		return push(state, unknown);
	case ZYDIS_MNEMONIC_POP:
		return operand_set(state, to, pop(state));
	case ZYDIS_MNEMONIC_POPFQ:
		return (void)pop(state);
	case ZYDIS_MNEMONIC_LEAVE:
		state->registers[X86_RSP] = state->registers[X86_RBP];
		state->registers[X86_RBP] = pop(state);
		return;
	case ZYDIS_MNEMONIC_MOV:
		if (to->type == ZYDIS_OPERAND_TYPE_MEMORY && to->mem.base == ZYDIS_REGISTER_RSP)
			stack_pointer(state);
		return operand_set(state, to, operand_value(state, from));
	case ZYDIS_MNEMONIC_LEA:
		return operand_set(state, to, operand_address(state, from));
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			break;
		int64_t sign = run->insn.mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1;
		return operand_set(
			state, to,
			value_add(operand_value(state, to), sign * (int32_t)from->imm.value.s));
	default:
		break;
	}
	for (const ZydisDecodedOperand *op = to; op < to + run->insn.operand_count; op++)
		if (op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			operand_set(state, op, unknown);
}

static bool decode(struct run *run, const ZydisDecoder *decoder)
{
	uint64_t ip = run->now.ip, offset = ip - run->window_start;
	if (offset >= run->window_size || run->window_size - offset < X86_MAX_LENGTH) {
		/* The code may end its mapping, and then the shorter read succeeds. */
		size_t sizes[] = { WINDOW_SIZE, WINDOW_ALIGNMENT - ip % WINDOW_ALIGNMENT };
		run->window_start = ip;
		run->window_size = offset = 0;
		for (size_t i = 0; i < ARRAY_SIZE(sizes) && !run->window_size; i++)
			if (run->query->read(run->query->arg, ip, run->window, sizes[i]))
				run->window_size = sizes[i];
	}
	return run->window_size && ZYAN_SUCCESS(ZydisDecoderDecodeFull(
					   decoder, run->window + offset, run->window_size - offset,
					   &run->insn, run->operands));
}

static struct frame_value value_export(struct frame_value value)
{
	return value.base > FRAME_BASE_UNKNOWN ? unknown : value;
}

static struct frame_exit exit_to(const struct run *run, enum frame_exit_kind kind,
				 struct frame_value ip)
{
	const struct frame_value *registers = run->now.registers;
	struct frame_exit exit = { kind,
				   value_export(ip),
				   value_export(registers[X86_RSP]),
				   value_export(registers[X86_RBP]),
				   unknown,
				   unknown };
	for (size_t i = 0; i < GENERAL_COUNT; i++)
		if (initial_bases[i] == run->query->watched_register)
			exit.watched = value_export(registers[i]);
	return exit;
}

/* Takes down a frame of this size, whose last two words are the frame pointer and the return. */
static struct frame_exit exit_frame(struct run *run, enum frame_exit_kind kind, uint32_t size)
{
	struct machine_state *state = &run->now;
	if (size >= 2 * WORD) {
		state->registers[X86_RSP] = value_add(state->registers[X86_RSP], size - 2 * WORD);
		state->registers[X86_RBP] = pop(state);
	}
	return exit_to(run, kind, pop(state));
}

static struct frame_exit exit_by_data(struct run *run)
{
	struct frame_value target = value_export(operand_value(&run->now, &run->operands[0]));
	if (operand_register(&run->operands[0]) >= 0 && target.loaded && !run->query->frame_size)
		return exit_to(run, EXIT_RETURNS, target);
	struct frame_exit exit = exit_frame(run, EXIT_JUMPS_BY_DATA, run->query->frame_size);
	/* The return address may have left the stack before the start. */
	exit.target = operand_register(&run->operands[0]) >= 0 ? target : unknown;
	return exit;
}

static bool builds_frame(const struct run *run)
{
	return run->insn.mnemonic == ZYDIS_MNEMONIC_MOV && !run->query->frame_size &&
	       operand_register(&run->operands[0]) == X86_RBP &&
	       operand_register(&run->operands[1]) == X86_RSP;
}

/* False if the jump leaves the function. */
static bool jump(struct run *run, bool conditional)
{
	uint64_t target = run->now.ip + (uint64_t)run->operands[0].imm.value.s;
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

struct frame_exit frame_exit_find(const struct frame_exit_query *query, uint64_t ip)
{
	struct run run = { .query = query, .now = { .ip = ip, .last_base = FRAME_BASE_UNKNOWN } };
	for (size_t i = 0; i < GENERAL_COUNT; i++)
		run.now.registers[i].base = initial_bases[i];
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	unsigned limit = query->instruction_limit, last = limit + 2 * EPILOGUE_LENGTH;
	for (unsigned count = 0; count < MIN(limit, last) && decode(&run, &decoder); count++) {
		ZydisInstructionCategory category = run.insn.meta.category;
		struct frame_value sp = run.now.registers[X86_RSP];
		run.now.ip += run.insn.length;
		if (category == ZYDIS_CATEGORY_RET)
			return exit_frame(&run, EXIT_RETURNS, 0);
		if (builds_frame(&run))
			return exit_frame(&run, EXIT_BUILDS_FRAME, 2 * WORD);
		if (run.insn.mnemonic == ZYDIS_MNEMONIC_INT3 ||
		    run.insn.mnemonic == ZYDIS_MNEMONIC_HLT ||
		    (category == ZYDIS_CATEGORY_CALL && !query->through_calls))
			break;
		if (category == ZYDIS_CATEGORY_CALL) {
			for (size_t i = 0; i < GENERAL_COUNT; i++)
				if (CALLER_SAVED_MASK >> i & 1)
					run.now.registers[i] = unknown;
		} else if (category != ZYDIS_CATEGORY_UNCOND_BR &&
			   category != ZYDIS_CATEGORY_COND_BR) {
			execute(&run);
		} else if (run.operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			return exit_by_data(&run);
		} else if (!jump(&run, category == ZYDIS_CATEGORY_COND_BR)) {
			return exit_frame(&run, EXIT_JUMPS_AWAY, 0);
		}
		if (run.now.registers[X86_RSP].base != sp.base ||
		    run.now.registers[X86_RSP].offset > sp.offset)
			limit = MAX(limit, count + EPILOGUE_LENGTH);
	}
	return exit_frame(&run, EXIT_NOT_FOUND, query->frame_size);
}

bool bytes_end_call(const unsigned char bytes[CALL_LOOKBACK])
{
	const unsigned char *end = bytes + CALL_LOOKBACK;
	/* An indirect call is 0xff, a byte with 2 in its middle three bits, and up to five more. */
	for (int size = 2; size <= 7; size++)
		if (end[-size] == 0xff && (end[1 - size] >> 3 & 7) == 2 &&
		    x86_length((struct bytes){ end - size, (size_t)size }) == (size_t)size)
			return true;
	return end[-5] == 0xe8;
}
