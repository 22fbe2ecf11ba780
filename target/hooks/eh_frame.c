#include "target/hooks/eh_frame.h"

#include <dwarf.h>
#include <stdbool.h>
#include <stddef.h>

#include "target_arch.h"

#define REMEMBERED_LIMIT 2
#define CFA_BY_EXPRESSION UINT64_MAX
#define OPERAND_MASK 0x3f

/* Reads past the end give zeros, and set failed. */
struct entry {
	const uint8_t *at, *end;
	bool failed;
};

struct cie {
	uint64_t code_factor, return_column;
	int64_t data_factor;
	struct entry program;
};

struct machine {
	const struct cie *cie;
	uintptr_t location, pc;
	struct frame_row row, initial, remembered[REMEMBERED_LIMIT];
	unsigned depth;
};

static const uint8_t *entry_take(struct entry *entry, uint64_t size)
{
	entry->failed |= size > (uint64_t)(entry->end - entry->at);
	if (entry->failed)
		return NULL;
	entry->at += size;
	return entry->at - size;
}

static uint64_t entry_fixed(struct entry *entry, unsigned size)
{
	const uint8_t *bytes = entry_take(entry, size);
	uint64_t value = 0;
	while (bytes && size--)
		value = value << 8 | bytes[size];
	return value;
}

static uint64_t entry_leb128(struct entry *entry, bool is_signed)
{
	uint64_t value = 0, byte;
	unsigned shift = 0;
	do {
		byte = entry_fixed(entry, 1);
		value |= (byte & 0x7f) << shift % 64;
		shift += 7;
	} while (byte & 0x80);
	return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static struct entry entry_open(const uint8_t *start)
{
	struct entry entry = { start, start + sizeof(uint32_t) };
	uint64_t length = entry_fixed(&entry, sizeof(uint32_t));
	return (struct entry){ entry.at, entry.at + length, length == UINT32_MAX };
}

static bool is_relative_word(uint64_t encoding)
{
	return (encoding & ~(uint64_t)DW_EH_PE_indirect) == (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

/* False for a signal frame's, and for pointers in a form that compilers do not write. */
static bool cie_read(const uint8_t *start, struct cie *cie)
{
	struct entry entry = entry_open(start);
	if (entry_fixed(&entry, sizeof(uint32_t)) != 0 || entry_fixed(&entry, 1) > 3)
		return false;
	const uint8_t *letters = entry.at;
	while (entry_fixed(&entry, 1))
		continue;
	cie->code_factor = entry_leb128(&entry, false);
	cie->data_factor = (int64_t)entry_leb128(&entry, true);
	cie->return_column = entry_leb128(&entry, false);
	if (entry.failed || *letters != 'z')
		return false;
	uint64_t size = entry_leb128(&entry, false), pointers = DW_EH_PE_absptr;
	struct entry data = { .at = entry_take(&entry, size), .end = entry.at };
	while (!entry.failed && *++letters) {
		if (*letters == 'B') /* The key that signs return addresses. */
			continue;
		uint64_t encoding = entry_fixed(&data, 1);
		if (*letters == 'R')
			pointers = encoding;
		else if (*letters == 'P' &&
			 (is_relative_word(encoding) || encoding == DW_EH_PE_udata4))
			entry_take(&data, sizeof(uint32_t));
		else if (*letters != 'L')
			return false;
	}
	cie->program = entry;
	return !entry.failed && !data.failed && is_relative_word(pointers);
}

static void register_set(struct machine *machine, uint64_t number, enum saved_how how,
			 uint64_t factored)
{
	struct saved_register saved = { how, (int64_t)factored * machine->cie->data_factor };
	if (number == DWARF_FRAME_POINTER)
		machine->row.frame_pointer = saved;
	else if (number == machine->cie->return_column)
		machine->row.return_address = saved;
	else if (number == DWARF_STACK_POINTER)
		machine->row.cfa_register = CFA_BY_EXPRESSION;
}

static void register_restore(struct machine *machine, uint64_t number)
{
	if (number == DWARF_FRAME_POINTER)
		machine->row.frame_pointer = machine->initial.frame_pointer;
	else if (number == machine->cie->return_column)
		machine->row.return_address = machine->initial.return_address;
}

/* The operations whose first operand is a register. False for any other. */
static bool register_step(struct machine *machine, struct entry *program, uint64_t op)
{
	uint64_t number = entry_leb128(program, false);
	switch (op) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		register_set(machine, number, SAVED_AT_OFFSET,
			     entry_leb128(program, op == DW_CFA_offset_extended_sf));
		return true;
	case DW_CFA_restore_extended:
		register_restore(machine, number);
		return true;
	case DW_CFA_undefined:
	case DW_CFA_same_value:
		register_set(machine, number,
			     op == DW_CFA_undefined ? SAVED_UNDEFINED : SAVED_UNCHANGED, 0);
		return true;
	case DW_CFA_register:
		register_set(machine, number, SAVED_OTHERWISE, entry_leb128(program, false));
		return true;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		entry_take(program, entry_leb128(program, false));
		register_set(machine, number, SAVED_OTHERWISE, 0);
		return true;
	case DW_CFA_def_cfa:
		machine->row.cfa_offset = (int64_t)entry_leb128(program, false);
		machine->row.cfa_register = number;
		return true;
	case DW_CFA_def_cfa_register:
		machine->row.cfa_register = number;
		return true;
	default:
		return false;
	}
}

static bool machine_step(struct machine *machine, struct entry *program)
{
	uint64_t byte = entry_fixed(program, 1), operand = byte & OPERAND_MASK;
	switch (byte - operand ?: byte) {
	case DW_CFA_advance_loc:
		machine->location += operand * machine->cie->code_factor;
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		machine->location += entry_fixed(program, 1U << (byte - DW_CFA_advance_loc1)) *
				     machine->cie->code_factor;
		return true;
	case DW_CFA_offset:
		register_set(machine, operand, SAVED_AT_OFFSET, entry_leb128(program, false));
		return true;
	case DW_CFA_restore:
		register_restore(machine, operand);
		return true;
	case DW_CFA_remember_state:
		if (machine->depth == REMEMBERED_LIMIT)
			return false;
		machine->remembered[machine->depth++] = machine->row;
		return true;
	case DW_CFA_restore_state:
		if (!machine->depth)
			return false;
		machine->row = machine->remembered[--machine->depth];
		return true;
	case DW_CFA_def_cfa_offset:
		machine->row.cfa_offset = (int64_t)entry_leb128(program, false);
		return true;
	case DW_CFA_def_cfa_expression:
		entry_take(program, entry_leb128(program, false));
		machine->row.cfa_register = CFA_BY_EXPRESSION;
		return true;
	case DW_CFA_GNU_args_size:
		entry_leb128(program, false);
		return true;
	case DW_CFA_AARCH64_negate_ra_state: /* Every address is stripped of a signature. */
	case DW_CFA_nop:
		return true;
	default:
		return register_step(machine, program, byte);
	}
}

static bool machine_run(struct machine *machine, struct entry program)
{
	while (program.at < program.end && machine->location <= machine->pc)
		if (!machine_step(machine, &program) || program.failed)
			return false;
	return true;
}

/* The last FDE that starts at or before pc, or NULL. Every linker writes the index in one form. */
static const uint8_t *index_search(const uint8_t *index, uintptr_t pc)
{
	const struct {
		uint8_t version, start_encoding, count_encoding, row_encoding;
		int32_t start;
		uint32_t count;
		struct {
			int32_t code, fde;
		} rows[];
	} *header = (const void *)index;
	if (header->version != 1 || !is_relative_word(header->start_encoding) ||
	    header->count_encoding != DW_EH_PE_udata4 ||
	    header->row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return NULL;
	uint32_t low = 0, high = header->count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if ((uintptr_t)(index + header->rows[middle].code) <= pc)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? index + header->rows[low - 1].fde : NULL;
}

enum row_result eh_frame_row(const uint8_t *index, uintptr_t pc, struct frame_row *ret)
{
	const uint8_t *start = index_search(index, pc);
	if (!start)
		return ROW_ABSENT;
	struct entry fde = entry_open(start);
	struct cie cie;
	const uint8_t *field = fde.at;
	if (fde.failed || !cie_read(field - entry_fixed(&fde, sizeof(uint32_t)), &cie))
		return ROW_COMPLEX;
	struct machine machine = { .cie = &cie, .pc = pc };
	field = fde.at;
	machine.location = (uintptr_t)(field + (int32_t)entry_fixed(&fde, sizeof(uint32_t)));
	if (pc - machine.location >= entry_fixed(&fde, sizeof(uint32_t)))
		return ROW_ABSENT;
	entry_take(&fde, entry_leb128(&fde, false));
	if (fde.failed || !machine_run(&machine, cie.program))
		return ROW_COMPLEX;
	machine.initial = machine.row;
	if (!machine_run(&machine, fde) || machine.row.cfa_register == CFA_BY_EXPRESSION)
		return ROW_COMPLEX;
	*ret = machine.row;
	return ROW_FOUND;
}
