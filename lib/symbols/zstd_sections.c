#include "symbols/zstd_sections.h"

#include <zstd.h>

#include "base/buf.h"
#include "base/util.h"

#define COMPRESSED_WITH_ZSTD 2
#define UNPACKED_SIZE_LIMIT (4 * GIB)
#define SECTION_ALIGNMENT 16

/* Makes the header of the copy's section describe the last `size` bytes of the copy. */
#define HEADER_MOVE(type, copy, place, size)                           \
	do {                                                           \
		type moved;                                            \
		memcpy(&moved, (copy)->data + (place), sizeof(moved)); \
		moved.sh_flags &= ~(uint32_t)SHF_COMPRESSED;           \
		moved.sh_offset = (copy)->size - (size);               \
		moved.sh_size = (size);                                \
		memcpy((copy)->data + (place), &moved, sizeof(moved)); \
	} while (0)

static bool section_unpack(const struct elf_file *file, Elf_Scn *section, const GElf_Shdr *header,
			   uint64_t size, struct buf *copy)
{
	GElf_Ehdr top;
	uint64_t skipped = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
	uint64_t header_size = gelf_fsize(file->elf, ELF_T_SHDR, 1, EV_CURRENT);
	if (!gelf_getehdr(file->elf, &top) || size > UNPACKED_SIZE_LIMIT)
		return false;
	uint64_t place = top.e_shoff + elf_ndxscn(section) * header_size;
	struct bytes packed =
		elf_file_bytes(file, header->sh_offset + skipped, header->sh_size - skipped);
	if (!copy->size)
		buf_put(copy, file->contents.data, file->contents.size);
	if (elf_file_bytes(file, place, header_size).size != header_size || copy->failed ||
	    !buf_reserve(copy, SECTION_ALIGNMENT + size))
		return false;
	copy->size = ALIGN_UP(copy->size, SECTION_ALIGNMENT);
	if (ZSTD_decompress(copy->data + copy->size, size, packed.data, packed.size) != size)
		return false;
	copy->size += size;
	if (file->is_32bit)
		HEADER_MOVE(Elf32_Shdr, copy, place, size);
	else
		HEADER_MOVE(Elf64_Shdr, copy, place, size);
	return true;
}

void zstd_sections_unpack(const struct elf_file *file, struct elf_file *ret)
{
	scoped(buf_deinit) struct buf copy = { 0 };
	GElf_Shdr header;
	GElf_Chdr packing;
	const char *name;
	for (Elf_Scn *at = NULL; (at = elf_file_next_section(file, at, &header, &name));)
		if (header.sh_flags & SHF_COMPRESSED && gelf_getchdr(at, &packing) &&
		    packing.ch_type == COMPRESSED_WITH_ZSTD &&
		    !section_unpack(file, at, &header, packing.ch_size, &copy))
			return;
	if (copy.size)
		tracer_error_destroy(elf_file_adopt(take_ptr(copy.data), copy.size, ret));
}
