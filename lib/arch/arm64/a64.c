#include "arch/arm64/a64.h"

#include "arch/instruction.h"

static bool pair_decode(uint32_t word, struct a64_transfer *ret)
{
	unsigned size_code = a64_field(word, 30, 2), mode = a64_field(word, 23, 2);
	unsigned size = ret->is_general ? 4 << (size_code >> 1) : 4 << size_code;
	int64_t constant = a64_signed_field(word, 15, 7) * size;
	ret->count = 2;
	ret->registers[1] = (uint8_t)a64_field(word, 10, 5);
	ret->loads = a64_field(word, 22, 1);
	ret->is_whole = ret->is_general && size_code == 2;
	ret->offset = mode == 1 ? 0 : constant;
	ret->advance = mode & 1 ? constant : 0;
	return true;
}

bool a64_transfer_decode(uint32_t word, struct a64_transfer *ret)
{
	*ret = (struct a64_transfer){ (uint8_t)a64_rn(word), 1, { (uint8_t)a64_rd(word) } };
	ret->is_general = !a64_field(word, 26, 1);
	if ((word & 0x3a000000) == 0x28000000)
		return pair_decode(word, ret);
	unsigned size_code = a64_field(word, 30, 2), operation = a64_field(word, 22, 2);
	ret->loads = ret->is_general ? operation : operation & 1;
	ret->is_whole = ret->is_general && size_code == 3 && operation < 2;
	if ((word & 0x3b000000) == 0x39000000) {
		ret->offset = (int64_t)a64_field(word, 10, 12) << size_code;
		return true;
	}
	unsigned mode = a64_field(word, 10, 2);
	int64_t constant = a64_signed_field(word, 12, 9);
	ret->offset = mode == 1 ? 0 : constant;
	ret->advance = mode & 1 ? constant : 0;
	return (word & 0x3b200000) == 0x38000000;
}

bool a64_addend(uint32_t word, int64_t *ret)
{
	int64_t constant = (int64_t)a64_field(word, 10, 12) << 12 * a64_field(word, 22, 1);
	*ret = a64_field(word, 30, 1) ? -constant : constant;
	return (word & 0xbf800000) == 0x91000000;
}

/* Register 31 is zero here. */
static uint32_t general_bit(unsigned number)
{
	return number == A64_SP ? 0 : 1u << number;
}

static uint32_t written_by_memory(uint32_t word)
{
	struct a64_transfer transfer;
	if (a64_transfer_decode(word, &transfer)) {
		uint32_t written = transfer.advance ? 1u << transfer.base : 0;
		for (size_t i = 0; transfer.loads && transfer.is_general && i < transfer.count; i++)
			written |= general_bit(transfer.registers[i]);
		return written;
	}
	/* Of vectors' elements, which may advance the base. */
	if ((word & 0xbe000000) == 0x0c000000)
		return a64_field(word, 23, 1) << a64_rn(word);
	if (a64_field(word, 26, 1))
		return 0;
	/* An exclusive store has its status, and a compare-and-swap its result, in another field.
	 */
	bool is_exclusive = (word & 0x3f000000) == 0x08000000;
	return general_bit(a64_rd(word)) | (is_exclusive ? general_bit(a64_rm(word)) : 0);
}

uint32_t a64_written(uint32_t word)
{
	if ((word & 0x0a000000) == 0x08000000)
		return written_by_memory(word);
	/* add, sub, and, orr and eor may write sp, unless they set the flags. */
	bool may_write_sp = (word & 0x3f000000) == 0x11000000 ||
			    (word & 0x3fe00000) == 0x0b200000 ||
			    ((word & 0x1f800000) == 0x12000000 && a64_field(word, 29, 2) != 3);
	if (may_write_sp || (word & 0xffa0f800) == 0x04205000) /* addvl and addpl */
		return 1u << a64_rd(word);
	bool is_integer = (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000;
	bool compares_conditionally = (word & 0x1fe00000) == 0x1a400000;
	/* mrs; a conversion of a floating-point number; and umov or smov. */
	bool reads_other_register = (word & 0xfff00000) == 0xd5300000 ||
				    (word & 0x5f20fc00) == 0x1e200000 ||
				    (word & 0xbfe0ec00) == 0x0e002c00;
	return (is_integer && !compares_conditionally) || reads_other_register
		       ? general_bit(a64_rd(word))
		       : 0;
}

unsigned a64_flow(uint32_t word, int64_t *distance)
{
	*distance = 0;
	if ((word & 0x7c000000) == 0x14000000) {
		*distance = a64_signed_field(word, 0, 26) * A64_SIZE;
		return word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
	}
	bool tests_bit = (word & 0x7e000000) == 0x36000000;
	if (tests_bit || (word & 0x7e000000) == 0x34000000 || word >> 24 == 0x54) {
		*distance = a64_signed_field(word, 5, tests_bit ? 14 : 19) * A64_SIZE;
		return INSTRUCTION_BRANCH;
	}
	/* To a register, with or without authentication. */
	if ((word & 0xfe9f0000) == 0xd61f0000) {
		static const uint8_t kinds[] = { INSTRUCTION_JUMP, INSTRUCTION_CALL,
						 INSTRUCTION_RETURN, INSTRUCTION_OTHER };
		return kinds[a64_field(word, 21, 2)];
	}
	return (word & 0xffe0001f) == 0xd4000001 ? INSTRUCTION_SYSCALL : INSTRUCTION_OTHER;
}

bool a64_page(uint32_t word, uint64_t address, uint64_t *ret)
{
	int64_t pages = a64_signed_field(word, 5, 19) * 4 + a64_field(word, 29, 2);
	*ret = (address & ~0xfffULL) + ((uint64_t)pages << 12);
	return (word & 0x9f000000) == 0x90000000;
}
