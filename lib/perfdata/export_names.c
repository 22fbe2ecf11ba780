#include "perfdata/export_names.h"

#include <libelf.h>

#include "text/safe.h"

/* Each function has this many bytes of addresses. They equal its offsets in the file. */
#define FUNCTION_SIZE 4
#define FIRST_FUNCTION 256 /* After the file's header and its one program header. */
#define SECTION_NAMES "\0.text\0.symtab\0.strtab"

enum {
	TEXT_SECTION = 1,
	SYMBOL_SECTION,
	STRING_SECTION
};

DEFINE_GUARD(Elf, elf_end)

bool export_names_cover(const struct tracer_reader *reader, const struct frame *frame)
{
	if (frame->flags & (FRAME_KERNEL | FRAME_TRUNCATED) || !frame->names[0].function)
		return false;
	const char *path = reader_string(reader, frame->object);
	bool has_file = (*path == '/' && strncmp(path, "/tmp/perf-", strlen("/tmp/perf-")) != 0) ||
			!strcmp(path, "[vdso]");
	return frame->flags & FRAME_SOURCE || !has_file;
}

uint64_t export_names_address(struct export_names *names, uint32_t function)
{
	uint64_t id = intern_add(&names->functions, &function, sizeof(function));
	return id ? EXPORT_NAMES_START + FIRST_FUNCTION + (id - 1) * FUNCTION_SIZE + 1 : 0;
}

void export_names_deinit(struct export_names *names)
{
	intern_deinit(&names->functions);
}

/* Moves *offset past the section, whose header needs no offset or size. */
static bool section_add(Elf *elf, Elf64_Shdr header, const struct buf *contents, uint64_t *offset)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = section ? elf_newdata(section) : NULL;
	if (!data || !elf64_getshdr(section))
		return false;
	*data = (Elf_Data){ contents->data, header.sh_entsize ? ELF_T_SYM : ELF_T_BYTE, EV_CURRENT,
			    contents->size, .d_align = 1 };
	header.sh_offset = *offset;
	header.sh_size = contents->size;
	header.sh_addralign = 1;
	*elf64_getshdr(section) = header;
	*offset = ALIGN_UP(*offset + contents->size, sizeof(uint64_t));
	return true;
}

static bool file_lay_out(Elf *elf, const struct buf *text, const struct buf *symbols,
			 const struct buf *strings)
{
	Elf64_Ehdr *file = elf64_newehdr(elf);
	Elf64_Phdr *segment = file ? elf64_newphdr(elf, 1) : NULL;
	uint64_t offset = FIRST_FUNCTION, size = FIRST_FUNCTION + text->size;
	Elf64_Shdr code = { 1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, FIRST_FUNCTION };
	Elf64_Shdr table = { code.sh_name + sizeof(".text"), SHT_SYMTAB, .sh_link = STRING_SECTION,
			     .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym) };
	Elf64_Shdr names = { table.sh_name + sizeof(".symtab"), SHT_STRTAB };
	if (!segment || !section_add(elf, code, text, &offset) ||
	    !section_add(elf, table, symbols, &offset) ||
	    !section_add(elf, names, strings, &offset))
		return false;
	*segment = (Elf64_Phdr){ PT_LOAD, PF_R | PF_X, .p_filesz = size, .p_memsz = size };
	file->e_ident[EI_DATA] = ELFDATA2LSB;
	file->e_type = ET_DYN;
	file->e_version = EV_CURRENT;
	file->e_phoff = sizeof(*file);
	file->e_shoff = offset;
	file->e_shstrndx = STRING_SECTION;
	elf_flagelf(elf, ELF_C_SET, ELF_F_LAYOUT);
	return elf_update(elf, ELF_C_WRITE) >= 0;
}

struct tracer_error *export_names_write(const struct export_names *names,
					const struct tracer_reader *reader, int fd)
{
	scoped(buf_deinit) struct buf text = { 0 };
	scoped(buf_deinit) struct buf symbols = { 0 };
	scoped(buf_deinit) struct buf strings = { 0 };
	buf_put(&symbols, &(Elf64_Sym){ 0 }, sizeof(Elf64_Sym));
	buf_put(&strings, SECTION_NAMES, sizeof(SECTION_NAMES));
	for (uint32_t id = 1; id <= intern_count(&names->functions); id++) {
		const uint32_t *function = (const void *)intern_get(&names->functions, id).data;
		Elf64_Sym symbol = { (uint32_t)strings.size, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
				     .st_shndx = TEXT_SECTION, FIRST_FUNCTION + text.size,
				     FUNCTION_SIZE };
		buf_put(&symbols, &symbol, sizeof(symbol));
		buf_put(&text, (char[FUNCTION_SIZE]){ 0 }, FUNCTION_SIZE);
		/* perf prints a name as it is. */
		text_put_terminal(&strings, bytes_of_string(reader_string(reader, *function)));
		buf_put(&strings, "", 1);
	}
	if (text.failed || symbols.failed || strings.failed)
		return tracer_error_nomem();
	elf_version(EV_CURRENT);
	scoped(elf_end_pointee) Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
	if (!elf || !file_lay_out(elf, &text, &symbols, &strings))
		return tracer_error_create(-EIO, "write the runtimes' names: %s", elf_errmsg(-1));
	return NULL;
}
