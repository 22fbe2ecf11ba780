/*
 * Names PLT stubs. Linkers lay them out differently, but each holds a jump through a GOT
 * slot, and the slot's relocation says where to.
 */
#include "base/buf.h"
#include "base/map.h"
#include "base/util.h"
#include "symbols/symtab.h"

#define STUB_SIZE 16
#define SHORT_STUB_SIZE 8

bool section_is_plt(const char *name)
{
	return !strcmp(name, ".plt") || !strncmp(name, ".plt.", 5) || !strcmp(name, ".iplt");
}

static bool slot_set(struct map *slots, uint64_t slot, const char *name)
{
	struct map_entry *entry = map_insert(slots, slot);
	if (entry)
		entry->pointer = (void *)name;
	return entry;
}

/* What a relocation's slot will point to, or NULL. */
static const char *relocation_target(const struct elf_file *file, const GElf_Rela *relocation,
				     size_t symbols_index, const struct map *resolvers)
{
	Elf *elf = file->elf;
	uint64_t type = GELF_R_TYPE(relocation->r_info);
	if (type == file->arch->relocations.indirect)
		return map_get(resolvers, (uint64_t)relocation->r_addend);
	if (type != file->arch->relocations.jump_slot &&
	    type != file->arch->relocations.global_data)
		return NULL;
	Elf_Scn *symbols = elf_getscn(elf, symbols_index);
	GElf_Shdr header;
	GElf_Sym symbol;
	if (!gelf_getshdr(symbols, &header) ||
	    !gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static bool slots_read(struct symtab *table, const struct elf_file *file, struct map *slots)
{
	scoped(map_deinit) struct map resolvers = { 0 };
	vec_for_each(&table->symbols, symbol) {
		const char *known = map_get(&resolvers, symbol->address);
		if (symbol->kind == SYMBOL_IFUNC && (!known || *known == '_') &&
		    !slot_set(&resolvers, symbol->address, symbol->name))
			return false;
	}
	GElf_Shdr header;
	const char *name;
	for (Elf_Scn *at = NULL; (at = elf_file_next_section(file, at, &header, &name));) {
		Elf_Data *data = header.sh_type == SHT_RELA ? elf_getdata(at, NULL) : NULL;
		GElf_Rela relocation;
		for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
			name = relocation_target(file, &relocation, header.sh_link, &resolvers);
			if (name && !slot_set(slots, relocation.r_offset, name))
				return false;
		}
	}
	return true;
}

static bool stub_add(struct symtab *table, uint64_t jump, bool is_start, uint64_t end,
		     const char *target)
{
	struct symbol stub = { .address = is_start ? jump : jump / STUB_SIZE * STUB_SIZE,
			       .kind = SYMBOL_STUB };
	struct symbol *last =
		table->symbols.count ? &table->symbols.items[table->symbols.count - 1] : NULL;
	if (last && last->kind == SYMBOL_STUB && last->address == stub.address) {
		last->size = SHORT_STUB_SIZE;
		stub.address += SHORT_STUB_SIZE;
	}
	stub.size = MIN(STUB_SIZE - (is_start ? 0 : stub.address % STUB_SIZE), end - stub.address);
	scoped(buf_deinit) struct buf name = { 0 };
	buf_printf(&name, "%s@plt", target);
	uint32_t id = name.failed ? 0 : intern_add(&table->names, name.data, name.size);
	stub.name = (const char *)intern_get(&table->names, id).data;
	return id && vec_push(&table->symbols, stub);
}

static bool stubs_scan(struct symtab *table, const struct arch *arch, struct bytes code,
		       uint64_t address, const struct map *slots)
{
	for (size_t i = 0; i < code.size; i++) {
		uint64_t slot = arch->stub_slot((struct bytes){ code.data + i, code.size - i },
						address + i);
		const char *target = slot ? map_get(slots, slot) : NULL;
		if (target && !stub_add(table, address + i, arch->stub_starts_at_slot,
					address + code.size, target))
			return false;
	}
	return true;
}

bool symtab_add_stubs(struct symtab *table, const struct elf_file *file)
{
	scoped(map_deinit) struct map slots = { 0 };
	if (file->is_32bit || !file->arch)
		return true;
	if (!slots_read(table, file, &slots))
		return false;
	GElf_Shdr header;
	const char *name;
	for (Elf_Scn *at = NULL; (at = elf_file_next_section(file, at, &header, &name));) {
		struct bytes code = elf_file_bytes(file, header.sh_offset, header.sh_size);
		if (header.sh_type == SHT_PROGBITS && section_is_plt(name) &&
		    !stubs_scan(table, file->arch, code, header.sh_addr, &slots))
			return false;
	}
	return true;
}
