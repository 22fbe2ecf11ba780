/* Moving x86-64 instructions into trampolines. target/arch/x86_64/call_entry.S is what those call.
 */
#include "arch/patching.h"

#include <Zydis/Zydis.h>
#include <asm/hwcap2.h>
#include <cpuid.h>
#include <sys/auxv.h>

#include "base/util.h"

#define CALL 0xe8
#define JUMP 0xe9
#define SHORT_BRANCH 0x70 /* With the condition in its low four bits. */
#define INT3 0xcc
#define LEA 0x8d
#define PATCH_SIZE 5
#define RED_ZONE 128
#define WORD 8
#define CPUID_EXTENSIONS 7
#define CPUID_FEATURES 0x80000001
#define FEATURE_RDTSCP (1u << 27)
#define CLOCK_SOURCES "/sys/devices/system/clocksource/clocksource0/available_clocksource"

__asm__(".pushsection .rodata\n"
	"hook_start: .incbin \"call-hook\"\n"
	"hook_end:\n"
	".popsection");
extern const unsigned char hook_start[] __attribute__((visibility("hidden")));
extern const unsigned char hook_end[] __attribute__((visibility("hidden")));

struct decoded {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(struct bytes code, struct decoded *ret)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(
		ZydisDecoderDecodeFull(&decoder, code.data, code.size, &ret->insn, ret->operands));
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *insn)
{
	if (insn->mnemonic == ZYDIS_MNEMONIC_JMP)
		return INSTRUCTION_JUMP;
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return INSTRUCTION_CALL;
	case ZYDIS_CATEGORY_RET:
		return INSTRUCTION_RETURN;
	case ZYDIS_CATEGORY_COND_BR:
		return INSTRUCTION_BRANCH;
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_INTERRUPT:
		return INSTRUCTION_SYSCALL;
	default:
		return INSTRUCTION_OTHER;
	}
}

static bool is_movable(const ZydisDecodedInstruction *insn, const struct patch_instruction *is)
{
	if (insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	    insn->attributes & (ZYDIS_ATTRIB_HAS_ADDRESSSIZE | ZYDIS_ATTRIB_IS_PRIVILEGED))
		return false;
	switch (is->kind) {
	case INSTRUCTION_CALL:
		return is->target && is->size == PATCH_SIZE;
	case INSTRUCTION_BRANCH: /* Not loop, jrcxz or xbegin, which have no opposite. */
		return (insn->opcode & 0xf0) ==
		       (insn->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : SHORT_BRANCH);
	case INSTRUCTION_RETURN:
		return insn->mnemonic == ZYDIS_MNEMONIC_RET;
	case INSTRUCTION_SYSCALL: /* Threads sleep there, and filters and handlers ask where. */
		return false;
	default: /* A handler finds a trap by its address; endbr64 says that something lands there.
		  */
		return insn->mnemonic != ZYDIS_MNEMONIC_UD0 &&
		       insn->mnemonic != ZYDIS_MNEMONIC_UD1 &&
		       insn->mnemonic != ZYDIS_MNEMONIC_UD2 &&
		       insn->mnemonic != ZYDIS_MNEMONIC_ENDBR64;
	}
}

/* 0 unless it is a push or subtracts a constant. */
static uint32_t stack_growth(const struct decoded *decoded)
{
	const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
	if (decoded->insn.mnemonic == ZYDIS_MNEMONIC_PUSH)
		return decoded->insn.operand_width / 8;
	bool subtracts = decoded->insn.mnemonic == ZYDIS_MNEMONIC_SUB;
	if ((!subtracts && decoded->insn.mnemonic != ZYDIS_MNEMONIC_ADD) ||
	    to->type != ZYDIS_OPERAND_TYPE_REGISTER || to->reg.value != ZYDIS_REGISTER_RSP ||
	    from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return 0;
	return (uint32_t)MAX(subtracts ? from->imm.value.s : -from->imm.value.s, 0);
}

static void register_note(ZydisRegister written, struct patch_instruction *is)
{
	switch (ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, written)) {
	case ZYDIS_REGISTER_RSP:
		is->keeps_arguments &= is->stack_growth != 0;
		break;
	case ZYDIS_REGISTER_RDI:
	case ZYDIS_REGISTER_RSI:
	case ZYDIS_REGISTER_RDX:
	case ZYDIS_REGISTER_RCX:
	case ZYDIS_REGISTER_R8:
	case ZYDIS_REGISTER_R9:
		is->keeps_arguments = false;
		break;
	default:
		break;
	}
}

static void operand_note(const ZydisDecodedOperand *op, struct patch_instruction *is)
{
	uint64_t next = is->address + is->size;
	if (op->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && op->imm.is_relative) {
		is->target = next + op->imm.value.u;
	} else if (op->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		if (op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			register_note(op->reg.value, is);
	} else if (op->type == ZYDIS_OPERAND_TYPE_MEMORY && op->mem.base == ZYDIS_REGISTER_RIP) {
		is->reference = next + (uint64_t)op->mem.disp.value;
	} else if (op->type == ZYDIS_OPERAND_TYPE_MEMORY && !is->is_padding) {
		is->may_fault |= op->mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
				 op->mem.base != ZYDIS_REGISTER_RSP &&
				 op->mem.segment != ZYDIS_REGISTER_FS;
	}
}

static bool instruction_decode(struct bytes code, uint64_t address, struct patch_instruction *ret)
{
	struct decoded decoded;
	if (!decode(code, &decoded))
		return false;
	ZydisMnemonic mnemonic = decoded.insn.mnemonic;
	*ret = (struct patch_instruction){
		.address = address,
		.size = decoded.insn.length,
		.kind = kind_of(&decoded.insn),
		.is_padding = mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_INT3,
		.may_fault = mnemonic == ZYDIS_MNEMONIC_DIV || mnemonic == ZYDIS_MNEMONIC_IDIV,
		.stack_growth = stack_growth(&decoded),
	};
	ret->keeps_arguments = ret->kind == INSTRUCTION_OTHER;
	for (size_t i = 0; i < decoded.insn.operand_count; i++)
		operand_note(&decoded.operands[i], ret);
	/* leave reads through the frame pointer, which is on the stack too. */
	ret->may_fault &= mnemonic != ZYDIS_MNEMONIC_LEAVE;
	ret->is_movable = is_movable(&decoded.insn, ret);
	return true;
}

static void references_scan(struct bytes code, uint64_t address, reference_fn *fn, void *arg)
{
	for (size_t at = 1; at + sizeof(int32_t) <= code.size; at++) {
		unsigned last = code.data[at - 1], before = at > 1 ? code.data[at - 2] : 0;
		/* xbegin is 0xc7 0xf8. */
		bool jumps = last == CALL || last == JUMP || (before == 0x0f && last >> 4 == 8) ||
			     (before == 0xc7 && last == 0xf8);
		if (likely(!jumps && (before != LEA || (last & 0xc7) != 5)))
			continue;
		int32_t distance;
		memcpy(&distance, code.data + at, sizeof(distance));
		fn(arg, jumps ? REFERENCE_JUMP : REFERENCE_ADDRESS,
		   address + at + sizeof(distance) + (uint64_t)distance);
	}
}

/* struct sigcontext has the stack pointer, ip, the flags, and then the selectors: cs first. */
static bool signal_frame(const uint64_t *words, size_t count, uint64_t *ip, uint64_t *sp)
{
	if (count < 4 || words[3] != 0x002b000000000033)
		return false;
	*sp = words[0];
	*ip = words[1];
	return true;
}

static bool patch_encode(uint64_t from, uint64_t to, bool is_call, uint8_t *ret)
{
	int64_t distance = (int64_t)(to - from - PATCH_SIZE);
	ret[0] = is_call ? CALL : JUMP;
	memcpy(ret + 1, &(int32_t){ (int32_t)distance }, sizeof(int32_t));
	return distance == (int32_t)distance;
}

/* Appends one instruction. */
static void put(struct assembly *out, uint64_t original, uint32_t depth, const void *bytes,
		size_t size)
{
	struct trampoline_row row = { out->address + out->code.size, original, out->depth + depth };
	out->code.failed |= !vec_push(&out->rows, row);
	buf_put(&out->code, bytes, size);
}

#define PUT(out, original, depth, text) put(out, original, depth, text, sizeof(text) - 1)

/* Has the last instruction refer to target, by the 32 bits that start `back` before its end. */
static void aim(struct assembly *out, size_t back, uint64_t target)
{
	int64_t distance = (int64_t)(target - out->address - out->code.size);
	out->out_of_reach |= distance != (int32_t)distance;
	if (!out->code.failed)
		memcpy(out->code.data + out->code.size - back, &(int32_t){ (int32_t)distance },
		       sizeof(int32_t));
}

/* None of these changes the flags. */
static void put_hook(struct assembly *out, uint64_t original, const struct hook_call *hook)
{
	PUT(out, original, 0, "\x48\x8d\x64\x24\x80");		     /* lea -128(%rsp), %rsp */
	PUT(out, original, RED_ZONE, "\x57");			     /* push %rdi */
	PUT(out, original, RED_ZONE + WORD, "\x48\x8d\x3d\0\0\0\0"); /* lea site(%rip), %rdi */
	aim(out, sizeof(int32_t), hook->site);
	PUT(out, original, RED_ZONE + WORD, "\xff\x15\0\0\0\0"); /* call *slot(%rip) */
	aim(out, sizeof(int32_t), hook->slot);
	PUT(out, original, RED_ZONE + WORD, "\x5f");		    /* pop %rdi */
	PUT(out, original, RED_ZONE, "\x48\x8d\xa4\x24\x80\0\0\0"); /* lea 128(%rsp), %rsp */
}

static void put_jump(struct assembly *out, uint64_t original, uint64_t target)
{
	PUT(out, original, 0, "\xe9\0\0\0\0");
	aim(out, sizeof(int32_t), target);
}

static void put_moved(struct assembly *out, struct bytes code, const struct patch_instruction *is,
		      uint64_t target, const struct hook_call *hook)
{
	struct decoded decoded;
	if (!decode(code, &decoded)) {
		out->code.failed = true;
		return;
	}
	/* The opposite branch, over a jump. Each odd condition is the opposite of the one before.
	 */
	if (is->kind == INSTRUCTION_BRANCH)
		put(out, is->address, 0,
		    (uint8_t[]){ SHORT_BRANCH | ((decoded.insn.opcode & 0xf) ^ 1), 0 }, 2);
	size_t skipped = out->code.size;
	if (hook)
		put_hook(out, is->address, hook);
	/* The patch for a call is a call, so the return address is on the stack already. */
	if (is->target)
		put_jump(out, is->address, target);
	else
		put(out, is->address, 0, code.data, is->size);
	if (is->reference)
		aim(out, (size_t)is->size - decoded.insn.raw.disp.offset, is->reference);
	if (is->kind == INSTRUCTION_BRANCH && !out->code.failed)
		out->code.data[skipped - 1] = (unsigned char)(out->code.size - skipped);
}

static const char *hook_obstacle(void)
{
	unsigned eax, ebx, ecx, edx;
	if (!__get_cpuid(CPUID_FEATURES, &eax, &ebx, &ecx, &edx) || !(edx & FEATURE_RDTSCP) ||
	    !(ecx & bit_LAHF_LM) || !(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE))
		return "the processor lacks rdtscp or rdfsbase";
	/* The kernel takes it off the list when the CPUs disagree. */
	scoped_file *sources = fopen(CLOCK_SOURCES, "re");
	for (char name[32]; sources && fscanf(sources, "%31s", name) == 1;)
		if (!strcmp(name, "tsc"))
			return NULL;
	return "the kernel does not trust the processor's time stamp counter";
}

static bool has_quick_clock(void)
{
	unsigned eax, ebx, ecx, edx;
	return __get_cpuid_count(CPUID_EXTENSIONS, 0, &eax, &ebx, &ecx, &edx) && ecx & bit_RDPID;
}

static uint64_t ticks(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

extern const struct patch_isa patch_isa_x86_64;
const struct patch_isa patch_isa_x86_64 = {
	.patch_size = PATCH_SIZE,
	.reach = 2 * GIB,
	.short_reach = 128 + ZYDIS_MAX_INSTRUCTION_LENGTH,
	.call_depth = WORD,
	.breakpoint = INT3,
	.decode = instruction_decode,
	.references_scan = references_scan,
	.signal_frame = signal_frame,
	.patch_encode = patch_encode,
	.put_hook = put_hook,
	.put_jump = put_jump,
	.put_moved = put_moved,
	.hook_start = hook_start,
	.hook_end = hook_end,
	.hook_obstacle = hook_obstacle,
	.ticks = ticks,
	.has_quick_clock = has_quick_clock,
	.glibc_tid_offset = 0x2d0,
	.musl_tid_offset = 0x30,
};
