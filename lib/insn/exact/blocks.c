/* The blocks that a packer knows, and their parts. Like it, this needs no libc. */
#include "insn/exact/packer.h"

static bool is_repeated(const struct shape_insn *insn)
{
	unsigned opcode = insn->code[insn->size - 1];
	bool rep = false;
	for (unsigned i = 0; i + 1 < insn->size; i++) {
		unsigned prefix = insn->code[i];
		rep |= prefix == 0xf2 || prefix == 0xf3;
		if (prefix < 0xf2 && (prefix & 0xf0) != 0x40 && (prefix & 0xfc) != 0x64)
			return false;
	}
	return rep && opcode >= 0xa4 && opcode <= 0xaf && (opcode & 0xfe) != 0xa8;
}

/* Borrows both arrays. */
static struct pack_block *block_create(struct packer *packer, const struct shape_insn *insns,
				       uint32_t insn_count, const struct slot *slots,
				       uint32_t slot_count)
{
	const struct slot *last = slot_count ? &slots[slot_count - 1] : NULL;
	size_t pair_count = last ? last->pair + SLOT_PAIRS((size_t)last->size) : 0;
	struct pack_block *block = packer->allocate(sizeof(*block) + pair_count * PAIR_SIZE);
	block->insn_count = (uint16_t)insn_count;
	block->slot_count = (uint16_t)slot_count;
	block->pair_count = (uint16_t)pair_count;
	block->id = packer->next_id++;
	block->insns = insns;
	block->slots = slots;
	bool repeated = is_repeated(&insns[insn_count - 1]);
	block->repeats = repeated && last && last->insn == insn_count - 1;
	block->empty_round = repeated && !last && insn_count == 1;
	return block;
}

struct pack_block *packer_block(struct packer *packer, const struct shape *shape)
{
	size_t insns_size = shape->insn_count * sizeof(*shape->insns);
	size_t slots_size = shape->slot_count * sizeof(*shape->slots);
	char *copy = packer->allocate(insns_size + slots_size);
	return block_create(packer, memcpy(copy, shape->insns, insns_size), shape->insn_count,
			    memcpy(copy + insns_size, shape->slots, slots_size), shape->slot_count);
}

struct pack_block *packer_prefix(struct packer *packer, struct pack_block *block,
				 uint32_t insn_count, uint32_t slot_count)
{
	if (insn_count == block->insn_count && slot_count == block->slot_count)
		return block;
	struct pack_block *prefix = block->prefixes;
	while (prefix && (prefix->insn_count != insn_count || prefix->slot_count != slot_count))
		prefix = prefix->next_prefix;
	if (prefix)
		return prefix;
	prefix = block_create(packer, block->insns, insn_count, block->slots, slot_count);
	prefix->next_prefix = block->prefixes;
	block->prefixes = prefix;
	return prefix;
}

struct pack_block *packer_single(struct packer *packer, struct pack_block *block, uint32_t slot)
{
	if (!block->singles)
		block->singles = packer->allocate(block->slot_count * sizeof(*block->singles));
	const struct slot *from = &block->slots[slot];
	if (!block->singles[slot]) {
		struct slot *only = packer->allocate(sizeof(*only));
		*only = (struct slot){ .size = from->size, .flags = from->flags };
		block->singles[slot] = block_create(packer, &block->insns[from->insn], 1, only, 1);
	}
	return block->singles[slot];
}
