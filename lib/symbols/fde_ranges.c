/* libdw splits the table into entries, but leaves their addresses encoded. */
#include "symbols/fde_ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/cursor.h"
#include "base/map.h"
#include "base/util.h"

static uint64_t read_encoded(struct cursor *cur, unsigned encoding, bool is_32bit)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return is_32bit ? cursor_u32(cur) : cursor_u64(cur);
	case DW_EH_PE_uleb128:
		return cursor_varint(cur);
	case DW_EH_PE_udata4:
		return cursor_u32(cur);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)cursor_u32(cur);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cur);
	default:
		cur->failed = true;
		return 0;
	}
}

/* How the entries that refer to a CIE store the addresses of their code and of their handlers. */
union encodings {
	struct {
		uint8_t code, handlers;
	};
	uint64_t word;
};

static union encodings cie_encodings(const Dwarf_CIE *cie, bool is_32bit)
{
	struct cursor cur = { .data = cie->augmentation_data, .size = cie->augmentation_data_size };
	union encodings found = { .code = DW_EH_PE_absptr, .handlers = DW_EH_PE_omit };
	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			found.code = cursor_u8(&cur);
		if (*letter == 'L')
			found.handlers = cursor_u8(&cur);
		if (*letter == 'P')
			read_encoded(&cur, cursor_u8(&cur), is_32bit);
	}
	return found;
}

/* `base` is the address of the cursor's first byte. A stored 0 stays 0. */
static uint64_t read_address(struct cursor *cur, uint64_t base, unsigned encoding, bool is_32bit)
{
	uint64_t here = base + cur->pos, value = read_encoded(cur, encoding, is_32bit);
	return value && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
}

void fde_ranges_read(const struct elf_file *file, struct ranges *ranges)
{
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(elf_file_section(file, ".eh_frame", &header), NULL);
	if (!data || !data->d_buf)
		return;
	scoped(map_deinit) struct map cies = { 0 };
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off at = 0, next;
	     !dwarf_next_cfi(file->contents.data, data, true, at, &next, &entry) && next > at;
	     at = next) {
		bool is_cie = dwarf_cfi_cie_p(&entry);
		struct map_entry *cie = map_insert(&cies, is_cie ? at : entry.fde.CIE_pointer);
		if (!cie)
			break;
		if (is_cie) {
			cie->value = cie_encodings(&entry.cie, file->is_32bit).word;
			continue;
		}
		union encodings as = { .word = cie->value };
		struct cursor cur = { .data = entry.fde.start,
				      .size = (size_t)(entry.fde.end - entry.fde.start) };
		uint64_t base = header.sh_addr + (uint64_t)(cur.data - (uint8_t *)data->d_buf);
		uint64_t start = read_address(&cur, base, as.code, file->is_32bit);
		uint64_t size = read_encoded(&cur, as.code, file->is_32bit), handlers = 0;
		if (cur.failed)
			continue;
		/* The size of what follows comes first. */
		if (as.handlers != DW_EH_PE_omit && cursor_varint(&cur))
			handlers = read_address(&cur, base, as.handlers, file->is_32bit);
		if (!ranges_add(ranges, start, start + size, cur.failed ? UINT64_MAX : handlers))
			break;
	}
	ranges_sort(ranges);
}

/* The table of C++, which C's cleanups, Rust and others share. */
bool fde_landing_pads(const struct elf_file *file, const struct range *fde,
		      void (*fn)(void *arg, uint64_t address), void *arg)
{
	uint64_t offset, base = fde->start;
	if (!fde->value)
		return true;
	if (!elf_file_offset(file, fde->value, &offset))
		return false;
	struct cursor cur = cursor_of(elf_file_bytes(file, offset, SIZE_MAX));
	unsigned encoding = cursor_u8(&cur);
	if (encoding != DW_EH_PE_omit)
		base = read_address(&cur, fde->value, encoding, file->is_32bit);
	if (cursor_u8(&cur) != DW_EH_PE_omit)
		cursor_varint(&cur); /* Where the types are. */
	encoding = cursor_u8(&cur);
	struct cursor calls = cursor_of(cursor_sized(&cur));
	while (cursor_left(&calls) && !calls.failed) {
		read_encoded(&calls, encoding, file->is_32bit); /* The call's start, */
		read_encoded(&calls, encoding, file->is_32bit); /* and its size. */
		uint64_t pad = read_encoded(&calls, encoding, file->is_32bit);
		cursor_varint(&calls); /* Its action. */
		if (pad)
			fn(arg, base + pad);
	}
	return !cur.failed && !calls.failed;
}
