#include "insn/decode.h"

#include <Zydis/Zydis.h>

static enum insn_flow flow_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
		return INSN_FAR_RETURN;
	case ZYDIS_MNEMONIC_XBEGIN:
	case ZYDIS_MNEMONIC_XEND:
	case ZYDIS_MNEMONIC_XABORT:
	case ZYDIS_MNEMONIC_BOUND:
		return INSN_PLAIN;
	default:
		break;
	}
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return INSN_BRANCH;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return INSN_JUMP;
	case ZYDIS_CATEGORY_CALL:
		return INSN_CALL;
	case ZYDIS_CATEGORY_RET:
		return INSN_RETURN;
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_INTERRUPT:
		return INSN_SYSCALL;
	case ZYDIS_CATEGORY_SYSRET:
		return INSN_FAR_RETURN;
	default:
		return INSN_PLAIN;
	}
}

bool insn_decode(struct insn *insn, struct bytes code)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecoderInit(&decoder,
			 insn->mode32 ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32
				      : ZYDIS_MACHINE_MODE_LONG_64,
			 insn->mode32 ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
	insn->flow = INSN_PLAIN;
	insn->category = ZYDIS_CATEGORY_INVALID;
	insn->mnemonic = ZYDIS_MNEMONIC_INVALID;
	insn->target = 0;
	if (ZYAN_FAILED(
		    ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &decoded)))
		return false;
	insn->size = decoded.length;
	memmove(insn->code, code.data, decoded.length);
	insn->flow = flow_of(&decoded);
	insn->category = decoded.meta.category;
	insn->mnemonic = decoded.mnemonic;
	if (insn->flow != INSN_PLAIN && decoded.raw.imm[0].is_relative)
		insn->target = insn->ip + insn->size + (uint64_t)decoded.raw.imm[0].value.s;
	if (insn->mode32)
		insn->target = (uint32_t)insn->target;
	return true;
}

void insn_format(const struct insn *insn, char text[X86_TEXT_SIZE])
{
	ZydisDisassembledInstruction read;
	if (!insn->mode32)
		x86_format((struct bytes){ insn->code, insn->size }, insn->ip, text);
	else if (ZYAN_SUCCESS(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_COMPAT_32, insn->ip,
						    insn->code, insn->size, &read)))
		snprintf(text, X86_TEXT_SIZE, "%s", read.text);
	else
		snprintf(text, X86_TEXT_SIZE, "(bad)");
}
