#include "patch/trampoline_file.h"

#include <dwarf.h>
#include <elf.h>

#include "arch/arch.h"
#include "base/util.h"
#include "patch/table.h"

#define CACHE_LINE 64
/* An unwinder runs an entry from its start to find a row. */
#define ROWS_PER_ENTRY 32

enum {
	TEXT = 1,
	EH_FRAME,
	SYMTAB,
	STRTAB,
	SECTION_COUNT
};

static const char names[] = "\0.text\0.eh_frame\0.symtab\0.strtab\0tracer_trampoline";

#define PUT(out, type, value) buf_put(out, &(type){ (type)(value) }, sizeof(type))

uint64_t trampoline_file_code_offset(size_t table_size)
{
	return ALIGN_UP(TABLE_OFFSET + table_size, CACHE_LINE);
}

static uint32_t name_offset(const char *name)
{
	return (uint32_t)((char *)memmem(names, sizeof(names), name, strlen(name) + 1) - names);
}

/* 0 is also DW_CFA_nop. */
static void pad_to(struct buf *out, size_t size)
{
	while (out->size < size && !out->failed)
		PUT(out, uint8_t, 0);
}

static void pad(struct buf *out)
{
	pad_to(out, ALIGN_UP(out->size, sizeof(uint64_t)));
}

/* Fills in the length that an entry of .eh_frame starts with. */
static void entry_finish(struct buf *out, size_t start)
{
	pad(out);
	uint32_t length = (uint32_t)(out->size - start - sizeof(length));
	if (!out->failed)
		memcpy(out->data + start, &length, sizeof(length));
}

static void cie_put(struct buf *out, const struct abi *abi)
{
	size_t start = out->size;
	PUT(out, uint64_t, 0); /* Its length, and the id of a CIE. */
	const uint8_t rest[] = {
		1,
		'z',
		'R',
		'S',
		0, /* The version; S is for a signal's frame. */
		1,
		1,
		abi->ip, /* The units of code and data, and the caller's address. */
		1,
		DW_EH_PE_pcrel | DW_EH_PE_sdata4,
		DW_CFA_def_cfa,
		abi->sp,
		0,
	};
	buf_put(out, rest, sizeof(rest));
	entry_finish(out, start);
}

static void rows_put(struct buf *out, const struct abi *abi, const struct trampoline_row *rows,
		     size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (i)
			PUT(out, uint8_t,
			    DW_CFA_advance_loc | (rows[i].address - rows[i - 1].address));
		PUT(out, uint8_t, DW_CFA_def_cfa_offset);
		buf_put_varint(out, rows[i].depth);
		if (i && rows[i].original == rows[i - 1].original)
			continue;
		const uint8_t rule[] = { DW_CFA_val_expression, abi->ip, 1 + sizeof(uint64_t),
					 DW_OP_const8u };
		buf_put(out, rule, sizeof(rule));
		PUT(out, uint64_t, rows[i].original);
	}
}

static void unwind_table_put(struct buf *out, const struct assembly *assembly, size_t code_offset)
{
	const struct abi *abi = arch_native()->abi;
	size_t cie = out->size, count = assembly->rows.count;
	cie_put(out, abi);
	for (size_t i = 0; i < count; i += ROWS_PER_ENTRY) {
		const struct trampoline_row *rows = assembly->rows.items + i;
		uint64_t end = i + ROWS_PER_ENTRY < count ? rows[ROWS_PER_ENTRY].address
							  : assembly->address + assembly->code.size;
		size_t start = out->size;
		PUT(out, uint32_t, 0);
		PUT(out, uint32_t, out->size - cie);
		PUT(out, uint32_t, code_offset + (rows->address - assembly->address) - out->size);
		PUT(out, uint32_t, end - rows->address);
		PUT(out, uint8_t, 0); /* No further data. */
		rows_put(out, abi, rows, MIN(ROWS_PER_ENTRY, count - i));
		entry_finish(out, start);
	}
	PUT(out, uint64_t, 0);
}

/* For what has been appended since `start`. */
static Elf64_Shdr section_of(const struct buf *out, size_t start, const char *name, uint32_t type,
			     uint64_t flags)
{
	return (Elf64_Shdr){ name_offset(name), type,  flags,
			     flags ? start : 0, start, out->size - start,
			     .sh_addralign = 1 };
}

static void headers_write(struct buf *out, size_t sections_offset)
{
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = arch_native()->elf_machine,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_shoff = sections_offset,
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1,
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTION_COUNT,
		.e_shstrndx = STRTAB,
	};
	const Elf64_Phdr segment = { PT_LOAD, PF_R | PF_X, .p_filesz = out->size,
				     .p_memsz = out->size, .p_align = SMALLEST_PAGE_SIZE };
	_Static_assert(sizeof(header) + sizeof(segment) <= TABLE_OFFSET, "the table follows");
	if (out->failed)
		return;
	memcpy(out->data, &header, sizeof(header));
	memcpy(out->data + sizeof(header), &segment, sizeof(segment));
}

void trampoline_file_put(struct buf *out, struct bytes table, const struct assembly *assembly)
{
	Elf64_Shdr sections[SECTION_COUNT] = { 0 };
	size_t code = trampoline_file_code_offset(table.size);
	pad_to(out, TABLE_OFFSET);
	buf_put(out, table.data, table.size);
	pad_to(out, code);
	buf_put(out, assembly->code.data, assembly->code.size);
	sections[TEXT] = section_of(out, code, ".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR);

	pad(out);
	size_t start = out->size;
	unwind_table_put(out, assembly, code);
	sections[EH_FRAME] = section_of(out, start, ".eh_frame", SHT_PROGBITS, SHF_ALLOC);

	const Elf64_Sym symbols[] = {
		{ 0 },
		{ name_offset("tracer_trampoline"), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, TEXT,
		  code, assembly->code.size },
	};
	start = out->size;
	buf_put(out, symbols, sizeof(symbols));
	sections[SYMTAB] = section_of(out, start, ".symtab", SHT_SYMTAB, 0);
	sections[SYMTAB].sh_link = STRTAB;
	sections[SYMTAB].sh_info = 1;
	sections[SYMTAB].sh_entsize = sizeof(*symbols);

	start = out->size;
	buf_put(out, names, sizeof(names));
	sections[STRTAB] = section_of(out, start, ".strtab", SHT_STRTAB, 0);

	pad(out);
	start = out->size;
	buf_put(out, sections, sizeof(sections));
	headers_write(out, start);
}
