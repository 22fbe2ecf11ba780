#include <Zydis/Zydis.h>
#include <stdio.h>

#include "arch/x86_64/x86.h"

struct decoded {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static ZydisDecoder decoder_make(void)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	/* MPX is gone: processors run its encodings as nops. */
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
	return decoder;
}

static bool decode_fully(struct bytes code, struct decoded *ret)
{
	ZydisDecoder decoder = decoder_make();
	return ZYAN_SUCCESS(
		ZydisDecoderDecodeFull(&decoder, code.data, code.size, &ret->insn, ret->operands));
}

static uint8_t register_number(ZydisRegister reg)
{
	switch (ZydisRegisterGetClass(reg)) {
	case ZYDIS_REGCLASS_GPR8:
	case ZYDIS_REGCLASS_GPR16:
	case ZYDIS_REGCLASS_GPR32:
	case ZYDIS_REGCLASS_GPR64:
		return (uint8_t)ZydisRegisterGetId(
			ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg));
	case ZYDIS_REGCLASS_IP:
		return X86_RIP;
	default:
		if (reg == ZYDIS_REGISTER_FS)
			return X86_FS_BASE;
		return reg == ZYDIS_REGISTER_GS ? X86_GS_BASE : X86_NO_REGISTER;
	}
}

static uint32_t register_bit(uint8_t number)
{
	return number < X86_REGISTER_COUNT ? 1u << number : 0;
}

static enum x86_class classify(const ZydisDecodedInstruction *insn)
{
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return X86_CALL;
	case ZYDIS_CATEGORY_RET:
		return X86_RETURN;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return insn->mnemonic == ZYDIS_MNEMONIC_JMP ? X86_JUMP : X86_OTHER;
	case ZYDIS_CATEGORY_COND_BR:
		return insn->raw.imm[0].is_relative ? X86_BRANCH : X86_OTHER;
	case ZYDIS_CATEGORY_SYSCALL:
		return X86_SYSCALL;
	default:
		if (insn->mnemonic == ZYDIS_MNEMONIC_INT && insn->raw.imm[0].value.u == 0x80)
			return X86_SYSCALL;
		return X86_OTHER;
	}
}

/* Hints name memory without touching it. */
static bool is_hint(const ZydisDecodedInstruction *insn)
{
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
	case ZYDIS_CATEGORY_PREFETCH:
	case ZYDIS_CATEGORY_PREFETCHWT1:
	case ZYDIS_CATEGORY_CLFLUSHOPT:
	case ZYDIS_CATEGORY_CLWB:
	case ZYDIS_CATEGORY_CLDEMOTE:
		return true;
	default:
		return insn->mnemonic == ZYDIS_MNEMONIC_CLFLUSH;
	}
}

/* Where Zydis gives an operand's registers but not what the instruction then does with them. */
static void operand_adjust(const struct decoded *in, const ZydisDecodedOperand *from,
			   struct x86_operand *op)
{
	bool implied = from->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
	if (implied && (op->base == X86_RSP || op->base == X86_RBP)) {
		op->address_bits = 64;
		op->segment = X86_NO_REGISTER;
		op->displacement = op->write ? -(int64_t)op->size : 0;
	}
	switch (in->insn.mnemonic) {
	case ZYDIS_MNEMONIC_POP:
		if (!implied && op->base == X86_RSP)
			op->displacement += op->size;
		break;
	case ZYDIS_MNEMONIC_XLAT:
		op->index = X86_RAX;
		op->index_bits = 8;
		op->scale = 1;
		break;
	case ZYDIS_MNEMONIC_BT:
	case ZYDIS_MNEMONIC_BTC:
	case ZYDIS_MNEMONIC_BTR:
	case ZYDIS_MNEMONIC_BTS:
		if (in->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER)
			op->bit_offset = register_number(in->operands[1].reg.value);
		break;
	default:
		break;
	}
}

static void operand_mask_by_signs(struct x86_operand *op, ZydisRegister mask, uint8_t element_size)
{
	op->mask = X86_MASK_SIGNS;
	op->mask_register = (uint8_t)ZydisRegisterGetId(mask);
	op->element_size = element_size;
	op->element_count = (uint8_t)(op->size / element_size);
}

static void operand_find_mask(const struct decoded *in, const ZydisDecodedOperand *from,
			      struct x86_operand *op)
{
	const ZydisDecodedInstruction *insn = &in->insn;
	op->element_size = (uint8_t)(from->element_size / 8);
	op->element_count = (uint8_t)from->element_count;
	if (insn->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && insn->raw.evex.aaa &&
	    !insn->avx.broadcast.mode && op->element_size) {
		bool packed = insn->meta.category == ZYDIS_CATEGORY_COMPRESS ||
			      insn->meta.category == ZYDIS_CATEGORY_EXPAND;
		op->mask = packed ? X86_MASK_COUNT : X86_MASK_BITS;
		op->mask_register = insn->raw.evex.aaa;
	}
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_VMASKMOVPS:
	case ZYDIS_MNEMONIC_VPMASKMOVD:
		operand_mask_by_signs(op, in->operands[1].reg.value, 4);
		break;
	case ZYDIS_MNEMONIC_VMASKMOVPD:
	case ZYDIS_MNEMONIC_VPMASKMOVQ:
		operand_mask_by_signs(op, in->operands[1].reg.value, 8);
		break;
	case ZYDIS_MNEMONIC_MASKMOVDQU:
	case ZYDIS_MNEMONIC_VMASKMOVDQU:
		operand_mask_by_signs(op, in->operands[1].reg.value, 1);
		break;
	default:
		break;
	}
}

static void operand_find_vector_index(const struct decoded *in, const ZydisDecodedOperand *from,
				      struct x86_operand *op)
{
	if (in->insn.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX)
		operand_mask_by_signs(op, in->operands[2].reg.value, (uint8_t)op->size);
	op->vector_index = true;
	op->index = (uint8_t)ZydisRegisterGetId(from->mem.index);
	/* The odd opcodes are the ones with 64-bit indices. */
	op->index_bits = in->insn.opcode & 1 ? 64 : 32;
	op->element_size = (uint8_t)op->size;
	unsigned widest = op->index_bits > op->size * 8 ? op->index_bits : op->size * 8u;
	op->element_count = (uint8_t)(in->insn.avx.vector_length / widest);
}

static void operand_add(const struct decoded *in, const ZydisDecodedOperand *from,
			struct x86_insn *out)
{
	bool vector_index = from->mem.type == ZYDIS_MEMOP_TYPE_VSIB;
	if ((from->mem.type != ZYDIS_MEMOP_TYPE_MEM && !vector_index) || from->size < 8 ||
	    out->operand_count == X86_OPERAND_LIMIT)
		return;
	struct x86_operand *op = &out->operands[out->operand_count++];
	*op = (struct x86_operand){
		.displacement = from->mem.disp.value,
		.size = from->size / 8,
		.read = from->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
		.write = from->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
		.segment = register_number(from->mem.segment),
		.base = register_number(from->mem.base),
		.index = register_number(from->mem.index),
		.scale = from->mem.scale,
		.address_bits = in->insn.address_width,
		.index_bits = 64,
		.bit_offset = X86_NO_REGISTER,
	};
	operand_adjust(in, from, op);
	operand_find_mask(in, from, op);
	if (vector_index)
		operand_find_vector_index(in, from, op);
	else
		out->address_registers |= register_bit(op->index);
	out->address_registers |=
		register_bit(op->segment) | register_bit(op->base) | register_bit(op->bit_offset);
	out->needs_vectors |= vector_index || op->mask != X86_UNMASKED;
}

bool x86_decode(struct bytes code, struct x86_insn *ret)
{
	struct decoded in;
	if (!decode_fully(code, &in))
		return false;
	*ret = (struct x86_insn){
		.length = in.insn.length,
		.class = classify(&in.insn),
		.repeated = in.insn.attributes &
			    (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE),
		.mnemonic = ZydisMnemonicGetString(in.insn.mnemonic),
		.category = ZydisCategoryGetString(in.insn.meta.category),
	};
	if (ret->repeated)
		ret->address_registers = register_bit(X86_RCX);
	for (const ZydisDecodedOperand *op = in.operands; op < in.operands + in.insn.operand_count;
	     op++) {
		if (op->type == ZYDIS_OPERAND_TYPE_MEMORY && !is_hint(&in.insn)) {
			operand_add(&in, op, ret);
		} else if (op->type == ZYDIS_OPERAND_TYPE_REGISTER &&
			   op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
			ret->written_registers |= register_bit(register_number(op->reg.value));
		} else if (op->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && op->imm.is_relative) {
			ret->direct = true;
			ret->relative_target = op->imm.value.s;
		}
	}
	/* The instruction's own address is no casualty of its jump. */
	ret->written_registers &= ~register_bit(X86_RIP);
	return true;
}

size_t x86_length(struct bytes code)
{
	ZydisDecoder decoder = decoder_make();
	ZydisDecodedInstruction insn;
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
	if (!ZYAN_SUCCESS(
		    ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &insn)))
		return 0;
	return insn.length;
}

static void formatter_init(ZydisFormatter *formatter)
{
	static const ZydisFormatterProperty unpadded[] = {
		ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
		ZYDIS_FORMATTER_PROP_DISP_PADDING,
		ZYDIS_FORMATTER_PROP_IMM_PADDING,
	};
	ZydisFormatterInit(formatter, ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterSetProperty(formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	for (size_t i = 0; i < sizeof(unpadded) / sizeof(unpadded[0]); i++)
		ZydisFormatterSetProperty(formatter, unpadded[i], ZYDIS_PADDING_DISABLED);
}

bool x86_format(struct bytes code, uint64_t address, char text[X86_TEXT_SIZE])
{
	struct decoded in;
	ZydisFormatter formatter;
	formatter_init(&formatter);
	if (decode_fully(code, &in) &&
	    ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &in.insn, in.operands,
							 in.insn.operand_count_visible, text,
							 X86_TEXT_SIZE, address, NULL)))
		return true;
	snprintf(text, X86_TEXT_SIZE, "(bad)");
	return false;
}
