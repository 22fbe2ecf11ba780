/*
 * Unwind rules in the form that the unwinder runs: libdw's reading of the tables, flattened so that
 * it can cross from the process that parses to the one that unwinds, and stay cached there.
 *
 * A block covers RULE_BLOCK_SIZE bytes of a file. It is the sized code, from CODE_MARGIN bytes
 * before the block to as many after it, then rows: a varint count of bytes of code, a sized rule.
 *
 * A rule is empty where the tables say nothing. Otherwise it is an enum rule_kind and, for
 * RULE_CALL and RULE_SIGNAL, the canonical frame address (CFA) as a value, then a DWARF register
 * number and a value for each register that the function saved. A value is an enum rule_value and
 * its operands.
 */
#pragma once

#include <elfutils/libdw.h>

#include "arch/arch.h"
#include "symbols/go_table.h"

#define RULE_BLOCK_SIZE 1024

enum rule_kind {
	RULE_CALL,
	RULE_SIGNAL,	/* The caller was interrupted: its address is no return address. */
	RULE_OUTERMOST, /* There is no caller. */
	RULE_STUB, /* A PLT stub without a table: at most two words lie on the return address. */
};

enum rule_value {
	VALUE_AT_CFA,	     /* In memory, at the CFA plus a zigzag varint. */
	VALUE_REGISTER,	     /* A register's number, and a zigzag varint to add. */
	VALUE_EXPRESSION,    /* Sized operations: each a DW_OP_ byte and two varint operands. */
	VALUE_AT_EXPRESSION, /* In memory, where such an expression points. */
};

struct rule_tables {
	Dwarf_CFI *eh_frame, *debug_frame; /* Either may be NULL. */
	const struct go_table *go;
};

/* Has libdw read the tables that come without an index, so that no block is charged for that. */
void rule_tables_index(const struct rule_tables *tables);
/* Appends the block that starts at this offset of the file. False if that took too long. */
bool rules_compile(const struct elf_file *file, const struct rule_tables *tables, uint64_t offset,
		   struct buf *out);
