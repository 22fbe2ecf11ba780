#include "arch/x86_64/x86.h"

struct access_list {
	struct x86_access *items;
	size_t count;
};

static uint64_t low_bits(uint64_t n, unsigned bits)
{
	return bits < 64 ? n & ((1ULL << bits) - 1) : n;
}

static int64_t sign_extend(uint64_t n, unsigned bits)
{
	return (int64_t)(n << (64 - bits)) >> (64 - bits);
}

static uint64_t register_value(const struct x86_registers *registers, uint8_t number)
{
	return number < X86_REGISTER_COUNT ? registers->value[number] : 0;
}

static uint64_t operand_address(const struct x86_insn *insn, const struct x86_operand *op,
				const struct x86_registers *registers, uint64_t index)
{
	uint64_t offset = register_value(registers, op->base) + index * op->scale +
			  (uint64_t)op->displacement;
	if (op->base == X86_RIP)
		offset += insn->length;
	if (op->bit_offset != X86_NO_REGISTER) {
		int64_t bit = sign_extend(registers->value[op->bit_offset], op->size * 8u);
		offset += (uint64_t)(bit >> 3) & ~(uint64_t)(op->size - 1);
	}
	return register_value(registers, op->segment) + low_bits(offset, op->address_bits);
}

/* One bit for each element that the operand's mask lets through. */
static uint64_t operand_elements(const struct x86_operand *op, const struct x86_vectors *vectors)
{
	if (op->mask == X86_MASK_SIGNS) {
		uint64_t bits = 0;
		for (unsigned i = 0; i < op->element_count; i++) {
			uint8_t top =
				vectors->zmm[op->mask_register][(i + 1) * op->element_size - 1];
			bits |= (uint64_t)(top >> 7) << i;
		}
		return bits;
	}
	uint64_t bits = low_bits(vectors->k[op->mask_register], op->element_count);
	return op->mask == X86_MASK_COUNT ? low_bits(~0ULL, (unsigned)__builtin_popcountll(bits))
					  : bits;
}

static void list_add(struct access_list *list, uint64_t address, uint32_t size, bool write)
{
	if (list->count < X86_ACCESS_LIMIT)
		list->items[list->count++] = (struct x86_access){ address, size, write };
}

static void list_add_gathered(struct access_list *list, const struct x86_insn *insn,
			      const struct x86_operand *op, const struct x86_registers *registers,
			      bool write)
{
	size_t width = op->index_bits / 8;
	for (uint64_t left = operand_elements(op, registers->vectors); left; left &= left - 1) {
		size_t element = (size_t)__builtin_ctzll(left);
		uint64_t index = 0;
		memcpy(&index, &registers->vectors->zmm[op->index][element * width], width);
		index = (uint64_t)sign_extend(index, op->index_bits);
		list_add(list, operand_address(insn, op, registers, index), op->size, write);
	}
}

/* Neighbouring elements make one access. */
static void list_add_masked(struct access_list *list, const struct x86_operand *op,
			    uint64_t address, uint64_t elements, bool write)
{
	for (unsigned i = 0; i < op->element_count; i++) {
		unsigned first = i;
		while (i < op->element_count && elements >> i & 1)
			i++;
		if (i > first)
			list_add(list, address + (uint64_t)first * op->element_size,
				 (i - first) * op->element_size, write);
	}
}

static void list_add_operand(struct access_list *list, const struct x86_insn *insn,
			     const struct x86_operand *op, const struct x86_registers *registers,
			     bool write)
{
	if (op->vector_index) {
		if (registers->vectors)
			list_add_gathered(list, insn, op, registers, write);
		return;
	}
	if (insn->repeated && !low_bits(registers->value[X86_RCX], op->address_bits))
		return;
	uint64_t index = low_bits(register_value(registers, op->index), op->index_bits);
	uint64_t address = operand_address(insn, op, registers, index);
	if (op->mask != X86_UNMASKED && registers->vectors)
		list_add_masked(list, op, address, operand_elements(op, registers->vectors), write);
	else
		list_add(list, address, op->size, write);
}

size_t x86_accesses(const struct x86_insn *insn, const struct x86_registers *registers,
		    struct x86_access ret[X86_ACCESS_LIMIT])
{
	struct access_list list = { ret, 0 };
	for (unsigned i = 0; i < insn->operand_count; i++)
		if (insn->operands[i].read)
			list_add_operand(&list, insn, &insn->operands[i], registers, false);
	for (unsigned i = 0; i < insn->operand_count; i++)
		if (insn->operands[i].write)
			list_add_operand(&list, insn, &insn->operands[i], registers, true);
	return list.count;
}
