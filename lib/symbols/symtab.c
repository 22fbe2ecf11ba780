#include "symbols/symtab.h"

#include "base/util.h"

static unsigned symbol_kind_of(const GElf_Sym *entry, const GElf_Shdr *section)
{
	bool code = section->sh_flags & SHF_EXECINSTR;
	if (!(section->sh_flags & SHF_ALLOC))
		return 0;
	switch (GELF_ST_TYPE(entry->st_info)) {
	case STT_FUNC:
		return SYMBOL_FUNCTION;
	case STT_GNU_IFUNC:
		return SYMBOL_IFUNC;
	case STT_OBJECT:
		return entry->st_size ? SYMBOL_DATA : 0;
	case STT_NOTYPE:
		return code ? SYMBOL_LABEL : 0;
	default:
		return 0;
	}
}

static bool symtab_add_entry(struct symtab *table, Elf *elf, const GElf_Sym *entry, size_t strings)
{
	GElf_Shdr section;
	if (entry->st_shndx == SHN_UNDEF || entry->st_shndx >= SHN_LORESERVE ||
	    !gelf_getshdr(elf_getscn(elf, entry->st_shndx), &section))
		return true;
	struct symbol symbol = {
		.address = entry->st_value,
		.size = entry->st_size,
		.name = elf_strptr(elf, strings, entry->st_name),
		.kind = (uint8_t)symbol_kind_of(entry, &section),
		.local = GELF_ST_BIND(entry->st_info) == STB_LOCAL,
		.size_guessed = !entry->st_size,
	};
	if (!symbol.kind || !symbol.name || !*symbol.name ||
	    symbol.address - section.sh_addr >= section.sh_size)
		return true;
	/* Arm's assemblers mark where code and data begin with labels such as $x and $d. */
	if (symbol.kind == SYMBOL_LABEL && symbol.name[0] == '$')
		return true;
	if (symbol.size_guessed)
		symbol.size = section.sh_addr + section.sh_size - symbol.address;
	const char *version = strchr(symbol.name + 1, '@');
	if (version) {
		uint32_t id =
			intern_add(&table->names, symbol.name, (size_t)(version - symbol.name));
		symbol.name = (const char *)intern_get(&table->names, id).data;
	}
	return vec_push(&table->symbols, symbol);
}

bool symtab_add_file(struct symtab *table, const struct elf_file *file)
{
	GElf_Shdr header;
	const char *name;
	uint32_t seen = 0; /* One table of each type: a hostile file could list one many times. */
	for (Elf_Scn *at = NULL; (at = elf_file_next_section(file, at, &header, &name));) {
		if ((header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) ||
		    seen & 1u << header.sh_type)
			continue;
		seen |= 1u << header.sh_type;
		Elf_Data *data = elf_getdata(at, NULL);
		GElf_Sym entry;
		for (int i = 1; data && gelf_getsym(data, i, &entry); i++)
			if (!symtab_add_entry(table, file->elf, &entry, header.sh_link))
				return false;
	}
	return true;
}

bool symtab_add_go(struct symtab *table, const struct go_table *go)
{
	for (uint64_t i = 0; i < go->count; i++) {
		struct go_function function = go_table_function(go, i);
		struct symbol symbol = { function.start, function.end - function.start,
					 function.name, .kind = SYMBOL_FUNCTION };
		if (*symbol.name && function.start < function.end &&
		    !vec_push(&table->symbols, symbol))
			return false;
	}
	return true;
}

/* Prefers the name that a programmer would have written: "write" to "__GI___libc_write". */
static int symbol_compare(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (a->size_guessed != b->size_guessed)
		return b->size_guessed - a->size_guessed;
	if (a->kind != b->kind)
		return b->kind - a->kind;
	if (a->local != b->local)
		return b->local - a->local;
	size_t a_rank = strspn(a->name, "_"), b_rank = strspn(b->name, "_");
	if (a_rank == b_rank) {
		a_rank = strlen(a->name);
		b_rank = strlen(b->name);
	}
	if (a_rank != b_rank)
		return a_rank > b_rank ? -1 : 1;
	return strcmp(b->name, a->name);
}

static void symtab_drop_repeats(struct symtab *table)
{
	struct symbol *all = table->symbols.items;
	size_t kept = 0;
	for (size_t i = 0; i < table->symbols.count; i++)
		if (!kept || symbol_compare(&all[kept - 1], &all[i]))
			all[kept++] = all[i];
	table->symbols.count = kept;
}

static void symtab_guess_sizes(struct symtab *table)
{
	struct symbol *all = table->symbols.items;
	uint64_t next = UINT64_MAX;
	for (size_t i = table->symbols.count; i--;) {
		if (all[i].size_guessed)
			all[i].size = MIN(all[i].size, next - all[i].address);
		if (i && all[i - 1].address != all[i].address)
			next = all[i].address;
	}
}

bool symtab_finish(struct symtab *table)
{
	vec_sort(&table->symbols, symbol_compare);
	symtab_drop_repeats(table);
	symtab_guess_sizes(table);
	uint64_t function_end = 0;
	for (size_t i = 0; i < table->symbols.count; i++) {
		const struct symbol *symbol = &table->symbols.items[i];
		uint64_t end = symbol->address + symbol->size;
		/* A label inside a function is no function. */
		if (symbol->size_guessed && symbol->address < function_end)
			continue;
		if (!symbol->size_guessed && symbol->kind != SYMBOL_DATA)
			function_end = MAX(function_end, end);
		struct ranges *ranges = symbol->kind == SYMBOL_DATA ? &table->data : &table->code;
		if (!ranges_add(ranges, symbol->address, end, i))
			return false;
	}
	ranges_sort(&table->code);
	ranges_sort(&table->data);
	return true;
}

const struct symbol *symtab_find(const struct symtab *table, uint64_t address, bool data)
{
	const struct range *range = ranges_find(data ? &table->data : &table->code, address);
	return range ? &table->symbols.items[range->value] : NULL;
}

void symtab_deinit(struct symtab *table)
{
	vec_deinit(&table->symbols);
	ranges_deinit(&table->code);
	ranges_deinit(&table->data);
	intern_deinit(&table->names);
}
