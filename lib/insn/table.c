#include "insn/table.h"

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

const struct insn_function *insn_table_function(struct insn_table *table, const char *name,
						const char *object)
{
	struct bytes shown = bytes_of_string(name && *name ? name : "[unknown]");
	table->key.size = 0;
	buf_put(&table->key, shown.data, shown.size);
	buf_put(&table->key, "", 1);
	buf_put(&table->key, object, object ? strlen(object) : 0);
	if (table->key.failed)
		return NULL;
	uint32_t id = intern_add(&table->function_keys, table->key.data, table->key.size);
	if (!id || !vec_ensure(&table->functions, id))
		return NULL;
	struct insn_function **slot = &table->functions.items[id - 1];
	if (!*slot && (*slot = malloc(sizeof(**slot)))) {
		const char *key = (const char *)intern_get(&table->function_keys, id).data;
		**slot = (struct insn_function){ id - 1, key, key + shown.size + 1 };
	}
	return *slot;
}

static uint32_t block_id(struct insn_table *table, const struct insn *insns, uint32_t count)
{
	table->key.size = 0;
	buf_put_varint(&table->key, insns->ip);
	for (const struct insn *insn = insns; insn < insns + count; insn++) {
		buf_put_varint(&table->key, (uint64_t)insn->function->index << 2 |
						    insn->entry << 1 | insn->mode32);
		buf_put_sized(&table->key, (struct bytes){ insn->code, insn->size });
	}
	return table->key.failed ? 0
				 : intern_add(&table->block_keys, table->key.data, table->key.size);
}

const struct insn_block *insn_table_block(struct insn_table *table, const struct insn *insns,
					  uint32_t count)
{
	uint32_t id = block_id(table, insns, count);
	if (!id || !vec_ensure(&table->blocks, id))
		return NULL;
	struct insn_block **slot = &table->blocks.items[id - 1];
	if (*slot)
		return *slot;
	struct insn_block *block = calloc(1, sizeof(*block) + sizeof(struct block_tally) +
						     count * (sizeof(*insns) + sizeof(uint64_t)));
	if (!block)
		return NULL;
	block->index = id - 1;
	block->count = count;
	for (uint32_t i = 0; i < count; i++) {
		block->insns[i] = insns[i];
		insn_decode(&block->insns[i], (struct bytes){ insns[i].code, insns[i].size });
		/* The engine knows better: Valgrind runs a client request as one instruction. */
		block->insns[i].size = insns[i].size;
	}
	return *slot = block;
}

void insn_table_deinit(struct insn_table *table)
{
	vec_for_each(&table->functions, function)
		free(*function);
	vec_for_each(&table->blocks, block)
		free(*block);
	vec_deinit(&table->functions);
	vec_deinit(&table->blocks);
	intern_deinit(&table->function_keys);
	intern_deinit(&table->block_keys);
	buf_deinit(&table->key);
}
