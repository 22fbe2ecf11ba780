/* What the rest of Tracer asks about single instructions. */
#include <inttypes.h>

#include "arch/arm64/parts.h"

#define READ_THREAD_POINTER 0xd53bd040 /* mrs x0, tpidr_el0 */
#define GO_TLS_REACH 64

size_t arm64_instruction_size(struct bytes code)
{
	return code.size < A64_SIZE ? 0 : A64_SIZE;
}

/* The size of the constant that an ldr takes from among the code, or 0. */
static uint8_t literal_size(uint32_t word)
{
	static const uint8_t sizes[2][4] = { { 4, 8, 4, 0 }, { 4, 8, 16, 0 } };
	return (word & 0x3b000000) == 0x18000000 ? sizes[a64_field(word, 26, 1)][word >> 30] : 0;
}

static bool is_authenticated_branch(uint32_t word)
{
	return (word & 0xfe1f0800) == 0xd61f0800;
}

/* The kernel can neither step nor emulate these. Of the system instructions, it takes hints. */
static bool is_unprobeable(uint32_t word)
{
	bool is_hint = (word & 0xfffff01f) == 0xd503201f;
	bool is_exclusive = (word & 0x3f000000) == 0x08000000;
	bool loads_literal = (word & 0x3b000000) == 0x18000000;
	return (word >> 25 == 0xd4 >> 1 && !is_hint) || is_exclusive || loads_literal ||
	       word >> 16 == 0;
}

static int64_t stack_change(uint32_t word)
{
	struct a64_transfer transfer;
	int64_t addend;
	if (a64_transfer_decode(word, &transfer))
		return transfer.base == A64_SP ? transfer.advance : 0;
	return a64_addend(word, &addend) && a64_rd(word) == A64_SP && a64_rn(word) == A64_SP
		       ? addend
		       : 0;
}

bool arm64_describe(struct bytes code, uint64_t address, struct instruction *ret)
{
	const uint32_t shared = 0xff | 1u << A64_SP | 1u << A64_LR;
	if (code.size < A64_SIZE)
		return false;
	uint32_t word = a64_word(code.data), written = a64_written(word);
	int64_t distance;
	unsigned kind = a64_flow(word, &distance);
	/* No uprobe can be put on such an exit, so its function's calls would never end. */
	if (is_authenticated_branch(word) && kind != INSTRUCTION_CALL)
		return false;
	bool jumps = kind == INSTRUCTION_JUMP || kind == INSTRUCTION_BRANCH;
	bool is_address = (word & 0x1f000000) == 0x10000000;
	*ret = (struct instruction){
		.address = address,
		.target = jumps && word >> 25 != 0xd6 >> 1 ? address + (uint64_t)distance : 0,
		.literal = address + (uint64_t)(a64_signed_field(word, 5, 19) * A64_SIZE),
		.literal_size = literal_size(word),
		.size = A64_SIZE,
		.kind = (uint8_t)kind,
		/*
		 * cbz and tbz test a register, and count as taken. That only announces an entry,
		 * which then does not come.
		 */
		.condition = word >> 24 == 0x54 ? (uint8_t)a64_field(word, 0, 4) : CONDITION_ALWAYS,
		.grows_stack = stack_change(word) < 0,
		.shrinks_stack = stack_change(word) > 0,
		.sums = (word & 0xff000000) == 0x8b000000 && !(written & 1u << A64_SP),
		.is_landing_pad = (word & 0xffffff3f) == 0xd503241f,
		.emulated =
			(kind != INSTRUCTION_OTHER && kind != INSTRUCTION_SYSCALL) || is_address,
		.unprobeable = is_unprobeable(word) || is_authenticated_branch(word),
		.changes_c_arguments = written & shared,
		.changes_go_arguments = written & (shared | 0xff00 | 1u << 28),
	};
	return true;
}

/* As an assembler takes it. */
bool arm64_format(struct bytes code, uint64_t address, char text[INSTRUCTION_TEXT_SIZE])
{
	return code.size >= A64_SIZE &&
	       snprintf(text, INSTRUCTION_TEXT_SIZE, ".inst 0x%08" PRIx32, a64_word(code.data)) > 0;
}

bool arm64_condition_holds(unsigned condition, uint64_t flags)
{
	bool negative = flags >> 31 & 1, zero = flags >> 30 & 1, carry = flags >> 29 & 1;
	bool overflow = flags >> 28 & 1, not_less = negative == overflow;
	const bool holds[] = { zero,	       carry,	 negative,	   overflow,
			       carry && !zero, not_less, not_less && !zero };
	/* Each odd condition is the opposite of the one before it. */
	return condition / 2 >= ARRAY_SIZE(holds) || holds[condition / 2] != (condition & 1);
}

/* If code starts with adrp, and a load of 64 bits from that page: the address. Else 0. */
static uint64_t loaded_address(struct bytes code, uint64_t address)
{
	struct a64_transfer load;
	uint64_t page;
	if (code.size < 2UL * A64_SIZE || !a64_page(a64_word(code.data), address, &page) ||
	    !a64_transfer_decode(a64_word(code.data + A64_SIZE), &load))
		return 0;
	bool matches = load.loads && load.is_whole && load.base == a64_rd(a64_word(code.data));
	return matches ? page + (uint64_t)load.offset : 0;
}

/* Only a linker may use x16 for this at a function's start. */
uint64_t arm64_stub_slot(struct bytes code, uint64_t address)
{
	bool may_be_stub = address % A64_SIZE == 0 && code.size >= A64_SIZE &&
			   a64_rd(a64_word(code.data)) == 16;
	return may_be_stub ? loaded_address(code, address) : 0;
}

/* After mrs, x27 gets the offset by movz and movk or, in a library, from the GOT. */
bool arm64_go_tls_offset(struct bytes code, uint64_t address, struct go_tls *ret)
{
	bool has_pointer = false;
	*ret = (struct go_tls){ 0 };
	for (size_t at = 0; at + A64_SIZE <= MIN(code.size, GO_TLS_REACH); at += A64_SIZE) {
		uint32_t word = a64_word(code.data + at);
		uint64_t slot = loaded_address((struct bytes){ code.data + at, code.size - at },
					       address + at);
		if (!has_pointer) {
			has_pointer = word == READ_THREAD_POINTER;
		} else if (slot) {
			*ret = (struct go_tls){ (int64_t)(slot - address), true };
			return true;
		} else if ((word & 0xdfc0001f) == 0xd280001b) {
			ret->offset |= (int64_t)a64_field(word, 5, 16)
				       << 16 * a64_field(word, 21, 1);
		} else {
			break;
		}
	}
	return ret->offset;
}
