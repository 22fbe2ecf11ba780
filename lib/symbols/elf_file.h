/* One ELF file's headers: its identity, its sections, and where its bytes are loaded. */
#pragma once

#include <gelf.h>

#include "arch/arch.h"
#include "base/error.h"
#include "base/vec.h"

struct elf_segment {
	uint64_t offset, address, file_size, memory_size;
	bool executable;
};

/* A zeroed one is closed. */
struct elf_file {
	Elf *elf;
	struct bytes contents;
	struct bytes build_id; /* Empty if it has none. */
	uint64_t entry;
	const struct arch *arch; /* NULL if it is none that we know. */
	bool is_32bit;
	VEC(struct elf_segment) segments; /* The loadable ones. */
	void *owned, *mapped;		  /* Released at the close. */
};

/* Maps the file; fd stays the caller's. */
struct tracer_error *elf_file_open(int fd, struct elf_file *ret);
/* Takes over memory from malloc(), even if it fails. */
struct tracer_error *elf_file_adopt(void *data, size_t size, struct elf_file *ret);
void elf_file_close(struct elf_file *file);

/* Between file offsets and addresses as objdump numbers them. False if no segment holds it. */
bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *ret);
bool elf_file_offset(const struct elf_file *file, uint64_t address, uint64_t *ret);
/* The address of the first mapping's start. */
uint64_t elf_file_base(const struct elf_file *file);
/* As much of this range as the file has. */
struct bytes elf_file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size);

/* The section after `section`, or the first for NULL; NULL after the last. */
Elf_Scn *elf_file_next_section(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header,
			       const char **name);
/* The section of that name if it has contents in this file, else NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* Its contents as they are stored, or nothing. */
struct bytes elf_file_section_bytes(const struct elf_file *file, const char *name);
/* Whether it has ".debug_SUFFIX", compressed or not. */
bool elf_file_has_debug(const struct elf_file *file, const char *suffix);
