/* What one x86-64 instruction is, and which memory it touches. Any thread may call these. */
#pragma once

#include "base/bytes.h"

#define X86_MAX_LENGTH 15
#define X86_TEXT_SIZE 128
#define X86_OPERAND_LIMIT 3
#define X86_ACCESS_LIMIT 32 /* Every other byte of a masked 64-byte vector. */

/* In the order of their encoding. */
enum x86_register {
	X86_RAX,
	X86_RCX,
	X86_RDX,
	X86_RBX,
	X86_RSP,
	X86_RBP,
	X86_RSI,
	X86_RDI,
	X86_R8,
	X86_R9,
	X86_R10,
	X86_R11,
	X86_R12,
	X86_R13,
	X86_R14,
	X86_R15,
	X86_FS_BASE,
	X86_GS_BASE,
	X86_RIP, /* The address of the instruction itself. */
	X86_REGISTER_COUNT,
	X86_NO_REGISTER = X86_REGISTER_COUNT,
};

struct x86_vectors {
	uint8_t zmm[32][64];
	uint64_t k[8];
};

struct x86_registers {
	uint64_t value[X86_REGISTER_COUNT];
	/* May be NULL: a masked operand then counts whole, and a gather or scatter not at all. */
	const struct x86_vectors *vectors;
};

enum x86_class {
	X86_OTHER,
	X86_CALL,
	X86_RETURN,
	X86_JUMP,
	X86_BRANCH, /* A conditional jump. */
	X86_SYSCALL,
};

enum x86_mask {
	X86_UNMASKED,
	X86_MASK_BITS,	/* By a k register. */
	X86_MASK_COUNT, /* As many leading elements as a k register has bits set. */
	X86_MASK_SIGNS, /* By the top bit of each element of a vector register. */
};

/* A memory operand, written or implied. */
struct x86_operand {
	int64_t displacement;
	uint16_t size;
	bool read, write;
	uint8_t segment, base, index; /* enum x86_register */
	uint8_t scale;
	uint8_t address_bits, index_bits;
	uint8_t bit_offset; /* The register that moves the address of bt and its kin, or none. */
	uint8_t mask;	    /* enum x86_mask */
	uint8_t mask_register;
	uint8_t element_size, element_count;
	bool vector_index; /* index numbers a vector register, with elements of index_bits. */
};

struct x86_insn {
	uint8_t length;
	uint8_t class;	    /* enum x86_class */
	bool direct;	    /* A call, jump or branch that x86_target() applies to. */
	bool repeated;	    /* A string instruction with rep: x86_accesses() gives one round. */
	bool needs_vectors; /* Its accesses depend on x86_registers.vectors. */
	uint8_t operand_count;
	/* Masks of 1 << enum x86_register: what its addresses depend on, and what it changes. */
	uint32_t address_registers, written_registers;
	int64_t relative_target;
	const char *mnemonic; /* "mov". These two are constants. */
	const char *category; /* "DATAXFER", "COND_BR", "AVX2", ... */
	struct x86_operand operands[X86_OPERAND_LIMIT];
};

struct x86_access {
	uint64_t address;
	uint32_t size;
	bool write;
};

/* Decodes the 64-bit instruction that code starts with. False if there is none. */
bool x86_decode(struct bytes code, struct x86_insn *ret);
/* Only its length, and faster; 0 if there is none. */
size_t x86_length(struct bytes code);
/* Its text in Intel syntax, were it at address. "(bad)" and false if there is none. */
bool x86_format(struct bytes code, uint64_t address, char text[X86_TEXT_SIZE]);

/* Whether a jump is taken, by the low four bits of its opcode. */
bool x86_condition_holds(unsigned condition, uint64_t flags);

static inline uint64_t x86_target(const struct x86_insn *insn, uint64_t address)
{
	return address + insn->length + (uint64_t)insn->relative_target;
}

/*
 * The accesses that the instruction makes when it starts with these registers: its reads, then its
 * writes, so that an operand that is both appears twice. lea, nop and prefetches make none. With
 * the registers from after it, the answer holds unless address_registers & written_registers.
 */
size_t x86_accesses(const struct x86_insn *insn, const struct x86_registers *registers,
		    struct x86_access ret[X86_ACCESS_LIMIT]);
