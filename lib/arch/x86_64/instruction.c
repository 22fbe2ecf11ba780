/* What the rest of Tracer asks about single instructions. */
#include "arch/x86_64/parts.h"
#include "arch/x86_64/x86.h"

#define STUB_JUMP_SIZE 6 /* jmp *slot(%rip): ff 25, then 32 bits. */
#define GO_TLS_REACH 256

static uint8_t branch_condition(struct bytes code, const struct x86_insn *insn)
{
	if (insn->class != X86_BRANCH)
		return CONDITION_ALWAYS;
	bool near = insn->length >= 6 && code.data[insn->length - 6] == 0x0f;
	return code.data[insn->length - (near ? 5 : 2)] & 0xf;
}

bool x86_describe(struct bytes code, uint64_t address, struct instruction *ret)
{
	/* The kernel refuses lock and segment prefixes, and older ones take some AVX for jumps. */
	static const unsigned char refused[] = { 0xc4, 0xc5, 0x62, 0xf0, 0x26, 0x2e, 0x36, 0x3e };
	static const uint8_t kinds[] = {
		[X86_CALL] = INSTRUCTION_CALL,	     [X86_RETURN] = INSTRUCTION_RETURN,
		[X86_JUMP] = INSTRUCTION_JUMP,	     [X86_BRANCH] = INSTRUCTION_BRANCH,
		[X86_SYSCALL] = INSTRUCTION_SYSCALL,
	};
	const uint32_t shared =
		1u << X86_RSP | 1u << X86_RDI | 1u << X86_RSI | 1u << X86_RCX | 1u << X86_R8;
	struct x86_insn insn;
	if (!x86_decode(code, &insn))
		return false;
	uint32_t written = insn.written_registers;
	bool jumps = insn.class == X86_JUMP || insn.class == X86_BRANCH;
	bool moves_stack = insn.class == X86_OTHER && (written & 1u << X86_RSP);
	bool pushes_register = !strcmp(insn.mnemonic, "push") && insn.length <= 2 &&
			       (code.data[insn.length - 1] & 0xf8) == 0x50;
	bool grows = !strcmp(insn.mnemonic, "push") || !strcmp(insn.mnemonic, "sub");
	*ret = (struct instruction){
		.address = address,
		.target = jumps && insn.direct ? x86_target(&insn, address) : 0,
		.size = insn.length,
		.kind = kinds[insn.class],
		.condition = branch_condition(code, &insn),
		.grows_stack = moves_stack && grows,
		.shrinks_stack = moves_stack && !grows,
		.sums = !moves_stack && !strcmp(insn.mnemonic, "add") && insn.length == 3,
		/* Compilers put notrack, a segment prefix, on the jumps of a switch. */
		.indexes_table = code.data[0] == 0x3e ||
				 (insn.operand_count && insn.operands[0].base == X86_NO_REGISTER &&
				  insn.operands[0].index != X86_NO_REGISTER),
		.is_landing_pad = !strcmp(insn.mnemonic, "endbr64"),
		.emulated = insn.direct || pushes_register || code.data[0] == 0xc3,
		.unprobeable = memchr(refused, code.data[0], sizeof(refused)),
		.changes_c_arguments = written & (shared | 1u << X86_RDX | 1u << X86_R9),
		.changes_go_arguments =
			written & (shared | 1u << X86_RAX | 1u << X86_RBX | 1u << X86_R14),
	};
	return true;
}

bool x86_condition_holds(unsigned condition, uint64_t flags)
{
	bool carry = flags & 1, parity = flags & 4, zero = flags & 0x40, sign = flags & 0x80;
	bool overflow = flags & 0x800, less = sign != overflow;
	const bool holds[] = { overflow, carry,	 zero, carry || zero,
			       sign,	 parity, less, less || zero };
	/* Each odd condition is the opposite of the one before it. */
	return condition >= CONDITION_ALWAYS || holds[condition / 2] != (condition & 1);
}

static int64_t displacement_at(const unsigned char *bytes)
{
	int32_t displacement;
	memcpy(&displacement, bytes, sizeof(displacement));
	return displacement;
}

uint64_t x86_stub_slot(struct bytes code, uint64_t address)
{
	if (code.size < STUB_JUMP_SIZE || code.data[0] != 0xff || code.data[1] != 0x25)
		return 0;
	return address + STUB_JUMP_SIZE + (uint64_t)displacement_at(code.data + 2);
}

bool x86_go_tls_offset(struct bytes code, uint64_t address, struct go_tls *ret)
{
	for (size_t i = 0; i + 11 <= MIN(code.size, GO_TLS_REACH); i++) {
		const unsigned char *at = code.data + i;
		/* mov %fs:N, %rax */
		if (!memcmp(at, "\x64\x48\x8b\x04\x25", 5)) {
			*ret = (struct go_tls){ displacement_at(at + 5) };
			return true;
		}
		/* mov %fs:(%rcx), %rax follows mov $N, %rcx or, in a library, mov N(%rip), %rcx. */
		bool in_table = !memcmp(at, "\x48\x8b\x0d", 3);
		if ((in_table || !memcmp(at, "\x48\xc7\xc1", 3)) &&
		    !memcmp(at + 7, "\x64\x48\x8b\x01", 4)) {
			*ret = (struct go_tls){ displacement_at(at + 3), in_table };
			ret->offset += in_table ? (int64_t)i + 7 : 0;
			return true;
		}
	}
	return false;
}
