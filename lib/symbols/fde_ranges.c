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

/* How the entries that refer to this CIE store addresses. */
static unsigned cie_encoding(const Dwarf_CIE *cie, bool is_32bit)
{
	struct cursor cur = { .data = cie->augmentation_data, .size = cie->augmentation_data_size };
	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			return cursor_u8(&cur);
		if (*letter == 'L')
			cursor_u8(&cur);
		if (*letter == 'P')
			read_encoded(&cur, cursor_u8(&cur), is_32bit);
	}
	return DW_EH_PE_absptr;
}

void fde_ranges_read(const struct elf_file *file, struct ranges *ranges)
{
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(elf_file_section(file, ".eh_frame", &header), NULL);
	if (!data || !data->d_buf)
		return;
	scoped(map_deinit) struct map encodings = { 0 };
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off at = 0, next;
	     !dwarf_next_cfi(file->contents.data, data, true, at, &next, &entry) && next > at;
	     at = next) {
		bool is_cie = dwarf_cfi_cie_p(&entry);
		struct map_entry *cie = map_insert(&encodings, is_cie ? at : entry.fde.CIE_pointer);
		if (!cie)
			break;
		if (is_cie) {
			cie->value = cie_encoding(&entry.cie, file->is_32bit);
			continue;
		}
		struct cursor cur = { .data = entry.fde.start,
				      .size = (size_t)(entry.fde.end - entry.fde.start) };
		uint64_t start = read_encoded(&cur, (unsigned)cie->value, file->is_32bit);
		uint64_t size = read_encoded(&cur, (unsigned)cie->value, file->is_32bit);
		if ((cie->value & 0x70) == DW_EH_PE_pcrel)
			start += header.sh_addr + (uint64_t)(cur.data - (uint8_t *)data->d_buf);
		if (!cur.failed && !ranges_add(ranges, start, start + size, 0))
			break;
	}
	ranges_sort(ranges);
}
