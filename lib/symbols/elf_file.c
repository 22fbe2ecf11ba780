#include "symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <sys/mman.h>

#include "base/util.h"
#include "format/object.h"

#define SEGMENT_LIMIT 1024

static struct tracer_error *elf_file_read_segments(struct elf_file *file)
{
	size_t count;
	if (elf_getphdrnum(file->elf, &count) < 0 || count > SEGMENT_LIMIT)
		return tracer_error_create(-ENOEXEC, "its program headers are damaged");
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		if (!gelf_getphdr(file->elf, (int)i, &header) || header.p_type != PT_LOAD)
			continue;
		struct elf_segment segment = { header.p_offset, header.p_vaddr, header.p_filesz,
					       header.p_memsz, header.p_flags & PF_X };
		if (!vec_push(&file->segments, segment))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *elf_file_read_headers(struct elf_file *file)
{
	GElf_Ehdr header;
	if (!file->elf || elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &header))
		return tracer_error_create(-ENOEXEC, "it is not an ELF file");
	file->entry = header.e_entry;
	file->arch = arch_by_elf(header.e_machine);
	file->is_32bit = header.e_ident[EI_CLASS] == ELFCLASS32;
	file->contents.data = (unsigned char *)elf_rawfile(file->elf, &file->contents.size);
	if (!file->contents.data)
		return tracer_error_create(-EIO, "%s", elf_errmsg(-1));
	const void *id;
	ssize_t id_size = dwelf_elf_gnu_build_id(file->elf, &id);
	if (id_size > 0)
		file->build_id = (struct bytes){ id, MIN((size_t)id_size, BUILD_ID_MAX_SIZE) };
	return elf_file_read_segments(file);
}

static struct tracer_error *elf_file_finish(struct elf_file file, struct elf_file *ret)
{
	struct tracer_error *err = elf_file_read_headers(&file);
	if (err)
		elf_file_close(&file);
	else
		*ret = file;
	return err;
}

struct tracer_error *elf_file_open(int fd, struct elf_file *ret)
{
	elf_version(EV_CURRENT);
	struct elf_file file = { .elf = elf_begin(fd, ELF_C_READ_MMAP, NULL) };
	TRY(elf_file_finish(file, &file));
	elf_cntl(file.elf, ELF_C_FDDONE);
	/* The kernel plants anybody's uprobes in every private mapping of a file, libelf's
	 * included. */
	void *shared = mmap(NULL, file.contents.size, PROT_READ, MAP_SHARED, fd, 0);
	/* Some file systems have only private ones. */
	if (shared != MAP_FAILED)
		file.contents.data = file.mapped = shared;
	*ret = file;
	return NULL;
}

struct tracer_error *elf_file_adopt(void *data, size_t size, struct elf_file *ret)
{
	elf_version(EV_CURRENT);
	struct elf_file file = { .elf = elf_memory(data, size), .owned = data };
	return elf_file_finish(file, ret);
}

void elf_file_close(struct elf_file *file)
{
	elf_end(file->elf);
	free(file->owned);
	if (file->mapped)
		munmap(file->mapped, file->contents.size);
	vec_deinit(&file->segments);
	*file = (struct elf_file){ 0 };
}

bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *ret)
{
	for (size_t i = 0; i < file->segments.count; i++) {
		const struct elf_segment *segment = &file->segments.items[i];
		if (offset - segment->offset < segment->file_size) {
			*ret = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}

bool elf_file_offset(const struct elf_file *file, uint64_t address, uint64_t *ret)
{
	for (size_t i = 0; i < file->segments.count; i++) {
		const struct elf_segment *segment = &file->segments.items[i];
		if (address - segment->address < segment->file_size) {
			*ret = address - segment->address + segment->offset;
			return true;
		}
	}
	return false;
}

uint64_t elf_file_base(const struct elf_file *file)
{
	if (!file->segments.count)
		return 0;
	return file->segments.items[0].address / SMALLEST_PAGE_SIZE * SMALLEST_PAGE_SIZE;
}

struct bytes elf_file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	if (offset >= file->contents.size)
		return bytes_of_string("");
	return (struct bytes){ file->contents.data + offset,
			       MIN(size, file->contents.size - offset) };
}

Elf_Scn *elf_file_next_section(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header,
			       const char **name)
{
	size_t names;
	if (!file->elf || elf_getshdrstrndx(file->elf, &names) < 0)
		return NULL;
	while ((section = elf_nextscn(file->elf, section)))
		if (gelf_getshdr(section, header) &&
		    (*name = elf_strptr(file->elf, names, header->sh_name)))
			break;
	return section;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	const char *found;
	for (Elf_Scn *at = NULL; (at = elf_file_next_section(file, at, header, &found));)
		if (header->sh_type != SHT_NOBITS && !strcmp(found, name))
			return at;
	return NULL;
}

struct bytes elf_file_section_bytes(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	if (!elf_file_section(file, name, &header))
		return bytes_of_string("");
	return elf_file_bytes(file, header.sh_offset, header.sh_size);
}

bool elf_file_has_debug(const struct elf_file *file, const char *suffix)
{
	char plain[64], compressed[64];
	snprintf(plain, sizeof(plain), ".debug_%s", suffix);
	snprintf(compressed, sizeof(compressed), ".zdebug_%s", suffix);
	GElf_Shdr header;
	return elf_file_section(file, plain, &header) ||
	       elf_file_section(file, compressed, &header);
}
