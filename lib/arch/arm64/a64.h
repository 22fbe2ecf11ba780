/* The encodings of A64, arm64's instruction set, as far as Tracer reads them. */
#pragma once

#include "base/bytes.h"
#include "base/util.h"

#define A64_SIZE 4

/* Instructions and DWARF number the registers alike. 31 is sp or zero, by the instruction. */
enum {
	A64_FP = 29,
	A64_LR,
	A64_SP,
	A64_PC, /* DWARF's alone. */
};

static inline uint32_t a64_word(const unsigned char *code)
{
	uint32_t word;
	memcpy(&word, code, sizeof(word));
	return word;
}

static inline uint32_t a64_field(uint32_t word, unsigned lowest, unsigned width)
{
	return word >> lowest & ((1u << width) - 1);
}

static inline int64_t a64_signed_field(uint32_t word, unsigned lowest, unsigned width)
{
	int64_t sign = 1L << (width - 1);
	return (a64_field(word, lowest, width) ^ sign) - sign;
}

#define a64_rd(word) a64_field(word, 0, 5)
#define a64_rn(word) a64_field(word, 5, 5)
#define a64_rm(word) a64_field(word, 16, 5)

/* A load or a store of one register or two, at a base register plus a constant. */
struct a64_transfer {
	uint8_t base, count, registers[2];
	bool loads;
	bool is_general, is_whole; /* Not vector registers; and all 64 bits of each. */
	int64_t offset;		   /* From the base, as it is before. */
	int64_t advance;	   /* What is added to the base. */
};

bool a64_transfer_decode(uint32_t word, struct a64_transfer *ret);
/* Whether it is add or sub of a constant to 64 bits. That includes mov to and from sp. */
bool a64_addend(uint32_t word, int64_t *ret);
/* Bit n is set if it may write register n, with 31 for sp. Branches and calls aside. */
uint32_t a64_written(uint32_t word);
/* enum instruction_kind, and the distance to a direct target or else 0. */
unsigned a64_flow(uint32_t word, int64_t *distance);
/* Whether it is adrp, and the page that it computes. */
bool a64_page(uint32_t word, uint64_t address, uint64_t *ret);
