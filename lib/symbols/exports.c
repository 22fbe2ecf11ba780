#include "symbols/exports.h"

#include <fnmatch.h>

static void table_for_each(const struct elf_file *file, uint32_t type, export_fn *fn, void *arg)
{
	GElf_Shdr header;
	const char *name;
	Elf_Scn *section = NULL;
	while ((section = elf_file_next_section(file, section, &header, &name)) &&
	       header.sh_type != type)
		;
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Sym entry;
	for (int i = 1; data && gelf_getsym(data, i, &entry); i++)
		if (entry.st_shndx != SHN_UNDEF &&
		    (name = elf_strptr(file->elf, header.sh_link, entry.st_name)))
			fn(arg, name, entry.st_value, entry.st_size);
}

struct match {
	const char *glob;
	size_t literal_size; /* Before its first wildcard. */
	export_fn *fn;
	void *arg;
	bool found;
};

static void match_symbol(void *arg, const char *name, uint64_t address, uint64_t size)
{
	struct match *match = arg;
	if (strncmp(name, match->glob, match->literal_size) != 0 ||
	    fnmatch(match->glob, name, FNM_EXTMATCH))
		return;
	match->found = true;
	match->fn(match->arg, name, address, size);
}

void exports_match(const struct elf_file *file, const struct go_table *go, const char *glob,
		   export_fn *fn, void *arg)
{
	struct match match = { glob, strcspn(glob, "*?[\\@"), fn, arg, false };
	GElf_Shdr section;
	if (*glob == '.') {
		const char *name;
		for (Elf_Scn *at = NULL; (at = elf_file_next_section(file, at, &section, &name));)
			match_symbol(&match, name, section.sh_addr, section.sh_size);
		return;
	}
	for (uint64_t i = 0; i < go->count; i++) {
		struct go_function function = go_table_function(go, i);
		match_symbol(&match, function.name, function.start, function.end - function.start);
	}
	if (!match.found)
		table_for_each(file, SHT_DYNSYM, match_symbol, &match);
	if (!match.found)
		table_for_each(file, SHT_SYMTAB, match_symbol, &match);
}

struct marker_search {
	const char *const *markers;
	size_t count;
	uint64_t found;
};

static void marker_compare(void *arg, const char *name, uint64_t address, uint64_t size)
{
	struct marker_search *search = arg;
	for (size_t i = 0; i < search->count; i++)
		if (name[0] == search->markers[i][0] && !strcmp(name, search->markers[i]))
			search->found |= 1ULL << i;
}

uint64_t exports_find_markers(const struct elf_file *file, const char *const *markers, size_t count)
{
	struct marker_search search = { markers, count, 0 };
	GElf_Shdr header;
	for (size_t i = 0; i < count; i++)
		if (markers[i][0] == '.' && elf_file_section(file, markers[i], &header))
			search.found |= 1ULL << i;
	table_for_each(file, SHT_DYNSYM, marker_compare, &search);
	return search.found;
}

bool exports_load_bias(const struct elf_file *file, uint64_t start, uint64_t size, uint64_t offset,
		       uint64_t *ret)
{
	/* A mapping starts at a page, which the segment before may share. */
	vec_for_each(&file->segments, segment) {
		if (segment->executable && segment->offset < offset + size &&
		    offset < segment->offset + segment->file_size) {
			*ret = start - offset + segment->offset - segment->address;
			return true;
		}
	}
	return false;
}

bool exports_is_second_view(const struct elf_file *file, uint64_t size, uint64_t offset)
{
	vec_for_each(&file->segments, segment)
		if (segment->executable && segment->offset < offset &&
		    offset + size < segment->offset + segment->file_size)
			return true;
	return false;
}
