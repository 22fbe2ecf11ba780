#include "detour.h"

#include <Zydis/Zydis.h>

#include "arch/x86_64/x86.h"
#include "base/util.h"

#define NEAR_JUMP_SIZE 5
#define PROLOGUE_SIZE_LIMIT 96
#define BIT(reg) (1u << X86_##reg)
#define CALLEE_SAVED (BIT(RBX) | BIT(RBP) | BIT(R12) | BIT(R13) | BIT(R14) | BIT(R15))

/* An instruction of a function's prologue. */
struct step {
	uint64_t offset;
	struct x86_insn insn;
	int pushed;	 /* A register, or -1. */
	int32_t lowered; /* By a subtraction from the stack pointer. */
};

/* Each step but the last can be undone, and done again. */
struct prologue {
	struct step steps[DETOUR_SITE_LIMIT];
	size_t count;
};

static struct bytes code_from(struct bytes code, uint64_t offset)
{
	offset = MIN(offset, code.size);
	return (struct bytes){ code.data + offset, code.size - offset };
}

static int32_t displacement_at(const unsigned char *bytes)
{
	int32_t displacement;
	memcpy(&displacement, bytes, sizeof(displacement));
	return displacement;
}

static bool step_decode(struct bytes code, uint64_t offset, struct step *step)
{
	*step = (struct step){ offset, .pushed = -1 };
	if (!x86_decode(code_from(code, offset), &step->insn))
		return false;
	const unsigned char *at = code.data + offset;
	size_t length = step->insn.length;
	if ((at[length - 1] & 0xf8) == 0x50 && (length == 1 || (length == 2 && *at == 0x41)))
		step->pushed = (at[length - 1] & 7) + (length == 2 ? 8 : 0);
	if (length == 4 && !memcmp(at, "\x48\x83\xec", 3) && at[3] < 0x80)
		step->lowered = at[3];
	if (length == 7 && !memcmp(at, "\x48\x81\xec", 3))
		step->lowered = displacement_at(at + 3);
	return true;
}

/* Whether all that it changes is flags, and general registers outside `kept`. */
static bool step_only_computes(const struct step *step, uint32_t kept)
{
	static const char *const mnemonics[] = { "mov", "movzx", "movsxd", "lea",    "cmp", "test",
						 "add", "sub",	 "and",	   "or",     "xor", "shl",
						 "shr", "sar",	 "nop",	   "endbr64" };
	bool known = false;
	for (size_t i = 0; i < ARRAY_SIZE(mnemonics); i++)
		known |= !strcmp(step->insn.mnemonic, mnemonics[i]);
	for (size_t i = 0; i < step->insn.operand_count; i++)
		known &= !step->insn.operands[i].write;
	return known && !(step->insn.written_registers & kept);
}

/* test %rdi, %rdi; je */
static bool step_skips_null(struct bytes code, const struct step *step)
{
	const unsigned char *at = code.data + step->offset;
	return step->offset >= 3 && step[-1].insn.length == 3 &&
	       !memcmp(at - 3, "\x48\x85\xff", 3) && (*at == 0x74 || !memcmp(at, "\x0f\x84", 2));
}

/* Those that a function must find as its caller left them. */
static uint32_t registers_kept(unsigned argument_count)
{
	static const uint32_t arguments[] = { BIT(RDI), BIT(RSI), BIT(RDX), BIT(RCX) };
	uint32_t kept = CALLEE_SAVED | BIT(RSP);
	for (size_t i = 0; i < argument_count; i++)
		kept |= arguments[i];
	return kept;
}

static void prologue_read(const struct detour_function *function, struct prologue *prologue)
{
	uint32_t kept = registers_kept(function->argument_count);
	prologue->count = 0;
	for (uint64_t offset = 0; prologue->count < DETOUR_SITE_LIMIT &&
				  offset < MIN(function->size, PROLOGUE_SIZE_LIMIT);) {
		struct step *step = &prologue->steps[prologue->count];
		if (!step_decode(function->code, offset, step))
			return;
		prologue->count++;
		offset += step->insn.length;
		if (step->pushed == X86_RSP)
			return;
		if (step->pushed >= 0)
			kept &= ~(CALLEE_SAVED & 1u << step->pushed);
		else if (!step->lowered && !step_only_computes(step, kept) &&
			 !(function->ignores_null && step_skips_null(function->code, step)))
			return;
	}
}

/*
 * The offset of the first instruction after the start that a jump leads to: from there on, the
 * state is no longer the prologue's alone. 0 for a leaf function, whose callers the compiler may
 * have let keep values in the registers that it does not use.
 */
static uint64_t first_join(const struct detour_function *function)
{
	uint64_t join = function->size;
	bool leaves = false;
	struct x86_insn insn;
	for (uint64_t offset = 0; offset < function->size; offset += insn.length) {
		if (!x86_decode(code_from(function->code, offset), &insn))
			return 0;
		uint64_t target = insn.direct ? x86_target(&insn, offset) : UINT64_MAX;
		bool jumps = insn.class == X86_JUMP || insn.class == X86_BRANCH;
		leaves |= insn.class == X86_CALL || (jumps && target >= function->size);
		if (jumps && target)
			join = MIN(join, target);
	}
	return leaves ? join : 0;
}

/* A uprobe on a return or a tail call would change the bytes that the jump relies on. */
static bool exit_follows_closely(struct bytes code, const struct step *step)
{
	struct x86_insn insn;
	for (uint64_t offset = step->offset + step->insn.length;
	     offset < step->offset + NEAR_JUMP_SIZE; offset += insn.length)
		if (!x86_decode(code_from(code, offset), &insn) || insn.class == X86_RETURN ||
		    insn.class == X86_JUMP)
			return true;
	return false;
}

size_t detour_sites(const struct detour_function *function,
		    struct detour_site ret[DETOUR_SITE_LIMIT])
{
	struct prologue prologue;
	prologue_read(function, &prologue);
	uint64_t join = first_join(function);
	size_t count = 0;
	/* The entry comes last, since a uprobe there would hide the detour. */
	for (size_t i = 1; i <= prologue.count; i++) {
		const struct step *step = &prologue.steps[i % prologue.count];
		if (step->offset >= join || step->offset + NEAR_JUMP_SIZE > function->code.size ||
		    (step->insn.class != X86_OTHER && step->insn.class != X86_BRANCH) ||
		    exit_follows_closely(function->code, step))
			continue;
		uint64_t address = function->address + step->offset;
		int64_t distance = displacement_at(function->code.data + step->offset + 1);
		ret[count++] = (struct detour_site){ address, address + NEAR_JUMP_SIZE +
								      (uint64_t)distance };
	}
	return count;
}

bool detour_is_thunk(struct bytes code, uint64_t address, unsigned *argument_count, uint64_t *ret)
{
	uint32_t kept = registers_kept(*argument_count) | BIT(R8) | BIT(R9), written = 0;
	struct step step;
	for (uint64_t offset = 0; step_decode(code, offset, &step); offset += step.insn.length) {
		if (step.insn.class == X86_JUMP) {
			*ret = step.insn.direct ? x86_target(&step.insn, address + offset) : 0;
			*argument_count = written ? DETOUR_ARGUMENT_LIMIT : *argument_count;
			return true;
		}
		if (!step_only_computes(&step, kept))
			break;
		written |= step.insn.written_registers;
	}
	return false;
}

uint64_t detour_function_size(struct bytes code)
{
	uint64_t reach = 0;
	struct x86_insn insn;
	for (uint64_t offset = 0; x86_decode(code_from(code, offset), &insn);
	     offset += insn.length) {
		bool jumps = insn.class == X86_JUMP || insn.class == X86_BRANCH;
		if (jumps && insn.direct && x86_target(&insn, offset) < code.size)
			reach = MAX(reach, x86_target(&insn, offset));
		if ((insn.class == X86_JUMP || insn.class == X86_RETURN) && offset >= reach)
			return offset + insn.length;
	}
	return 0;
}

/* Code as it is put together. Its first byte will be at `base`. */
struct assembly {
	struct buf *out;
	uint64_t base;
	bool too_far;
};

/* The distance from `after` bytes beyond these four to the target. */
static void distance_put(struct assembly *assembly, uint64_t target, size_t after)
{
	int64_t distance = (int64_t)(target - (assembly->base + assembly->out->size + 4 + after));
	assembly->too_far |= distance != (int32_t)distance;
	buf_put(assembly->out, &(int32_t){ (int32_t)distance }, 4);
}

void detour_put_jump(struct buf *out, uint64_t address, uint64_t target)
{
	int64_t distance = (int64_t)(target - address - NEAR_JUMP_SIZE);
	if (distance == (int32_t)distance) {
		buf_put(out, "\xe9", 1);
		buf_put(out, &(int32_t){ (int32_t)distance }, 4);
	} else {
		buf_put(out, "\xff\x25\0\0\0\0", 6); /* jmp *0(%rip) */
		buf_put(out, &target, sizeof(target));
	}
}

static void step_undo(struct buf *out, const struct step *step)
{
	if (step->pushed >= 8)
		buf_put(out, "\x41", 1);
	if (step->pushed >= 0)
		buf_put(out, &(uint8_t){ 0x58 | (step->pushed & 7) }, 1); /* pop */
	if (step->lowered) {
		buf_put(out, "\x48\x81\xc4", 3); /* add $N, %rsp */
		buf_put(out, &step->lowered, 4);
	}
}

static void step_move(struct assembly *assembly, const struct detour_function *function,
		      const struct step *step)
{
	const unsigned char *at = function->code.data + step->offset;
	uint64_t end = function->address + step->offset + step->insn.length;
	ZydisDecoder decoder;
	ZydisDecodedInstruction insn;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderDecodeInstruction(&decoder, NULL, at, step->insn.length, &insn);
	if (step->insn.class == X86_BRANCH) {
		/* jrcxz and loop have no long form. */
		assembly->too_far |= (insn.opcode & 0xf0) == 0xe0;
		buf_put(assembly->out, (uint8_t[]){ 0x0f, 0x80 | (insn.opcode & 0xf) }, 2);
		distance_put(assembly, end + (uint64_t)step->insn.relative_target, 0);
	} else if (insn.attributes & ZYDIS_ATTRIB_IS_RELATIVE) {
		size_t after = insn.length - insn.raw.disp.offset - 4;
		buf_put(assembly->out, at, insn.raw.disp.offset);
		distance_put(assembly, end + (uint64_t)insn.raw.disp.value, after);
		buf_put(assembly->out, at + insn.length - after, after);
	} else {
		buf_put(assembly->out, at, insn.length);
	}
}

bool detour_put(struct buf *out, uint64_t address, const struct detour_function *function,
		uint64_t site, uint64_t hook, uint64_t extra)
{
	struct assembly assembly = { out, address - out->size };
	struct prologue prologue;
	prologue_read(function, &prologue);
	size_t last = 0;
	while (last + 1 < prologue.count && function->address + prologue.steps[last].offset < site)
		last++;
	for (size_t i = last; i--;)
		step_undo(out, &prologue.steps[i]);

	buf_put(out, "\x49\xb9", 2); /* mov $extra, %r9 */
	buf_put(out, &extra, sizeof(extra));
	buf_put(out, "\x4c\x8d\x05", 3); /* lea past_the_jump(%rip), %r8 */
	buf_put(out, &(int32_t){ DETOUR_JUMP_SIZE }, 4);
	size_t resumes = out->size + DETOUR_JUMP_SIZE;
	detour_put_jump(out, assembly.base + out->size, hook);
	while (out->size < resumes && !out->failed)
		buf_put(out, "\xcc", 1);

	for (size_t i = 0; i <= last; i++)
		step_move(&assembly, function, &prologue.steps[i]);
	detour_put_jump(out, assembly.base + out->size, site + prologue.steps[last].insn.length);
	return !assembly.too_far;
}
