/*
 * dwarf_addrdie() needs .debug_aranges, which clang does not write, and dwarf_getscopes() walks a
 * whole unit for each address. So units, and the functions in each, get an index here.
 */
#include "symbols/source_lines.h"

#include <dwarf.h>

#include "base/buf.h"
#include "base/util.h"
#include "symbols/split_units.h"

#define TREE_DEPTH_LIMIT 256

struct source_unit {
	Dwarf_Die die;
	bool indexed;
	uint64_t discarded_end; /* How far the functions reach that the linker left out. */
	struct ranges function_ranges;
	VEC(Dwarf_Die) functions;
};

/* Returns whether the entry, which is of this unit, has any code. */
static bool ranges_add_die(struct ranges *ranges, struct source_unit *unit, Dwarf_Die *die,
			   uint64_t value)
{
	size_t before = ranges->all.count;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		/* Linkers move what they discard to 0 or 1. */
		if (start <= 1)
			unit->discarded_end = MAX(unit->discarded_end, end);
		else if (!ranges_add(ranges, start, end, value))
			break;
	}
	return ranges->all.count > before;
}

void source_lines_init(struct source_lines *lines, Dwarf *dwarf, struct finder *finder,
		       const struct object *object)
{
	lines->finder = finder;
	lines->object = object;
	Dwarf_Die die;
	for (Dwarf_CU *at = NULL; !dwarf_get_units(dwarf, at, &at, NULL, NULL, &die, NULL);) {
		scoped_free struct source_unit *unit = calloc(1, sizeof(*unit));
		if (!unit || !vec_reserve(&lines->units, lines->units.count + 1))
			break;
		unit->die = die;
		if (die.addr && ranges_add_die(&lines->unit_ranges, unit, &die, lines->units.count))
			lines->units.items[lines->units.count++] = take_ptr(unit);
	}
	ranges_sort(&lines->unit_ranges);
}

void source_lines_deinit(struct source_lines *lines)
{
	vec_for_each(&lines->units, unit) {
		ranges_deinit(&(*unit)->function_ranges);
		vec_deinit(&(*unit)->functions);
		free(*unit);
	}
	vec_deinit(&lines->units);
	ranges_deinit(&lines->unit_ranges);
	intern_deinit(&lines->paths);
}

/* Functions lie at any depth: in namespaces, in classes, and in other functions. */
static void unit_index(const struct source_lines *lines, struct source_unit *unit)
{
	Dwarf_Die path[TREE_DEPTH_LIMIT], root;
	if (!split_unit_find(lines->finder, lines->object, &unit->die, &root))
		root = unit->die;
	int depth = dwarf_child(&root, &path[0]) ? -1 : 0;
	while (depth >= 0 && vec_reserve(&unit->functions, unit->functions.count + 1)) {
		Dwarf_Die *die = &path[depth];
		int tag = dwarf_tag(die);
		if (tag == DW_TAG_subprogram &&
		    ranges_add_die(&unit->function_ranges, unit, die, unit->functions.count))
			unit->functions.items[unit->functions.count++] = *die;
		if (tag != DW_TAG_inlined_subroutine && depth + 1 < TREE_DEPTH_LIMIT &&
		    !dwarf_child(die, &path[depth + 1])) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
	}
	ranges_sort(&unit->function_ranges);
	unit->indexed = true;
}

/* Moves scope to the block or inlined call in it that holds the address. */
static bool scope_descend(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;
	for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);
		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

/* The function at the address, then those inlined into it. Past the limit, the middle goes. */
static uint32_t unit_functions_at(struct source_unit *unit, uint64_t address,
				  Dwarf_Die chain[INLINE_DEPTH_LIMIT])
{
	const struct range *range = ranges_find(&unit->function_ranges, address);
	if (!range)
		return 0;
	Dwarf_Die scope = unit->functions.items[range->value];
	uint32_t count = 1;
	chain[0] = scope;
	while (scope_descend(&scope, address)) {
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
			continue;
		count = MIN(count + 1, INLINE_DEPTH_LIMIT);
		chain[count - 1] = scope;
	}
	return count;
}

static const char *die_string(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *function_name(Dwarf_Die *die)
{
	const char *linkage =
		die_string(die, DW_AT_linkage_name) ?: die_string(die, DW_AT_MIPS_linkage_name);
	/* A mangled name has the scope; any other is an alias such as "__GI_memcpy". */
	if (linkage && (!strncmp(linkage, "_Z", 2) || !strncmp(linkage, "_R", 2)))
		return linkage;
	return die_string(die, DW_AT_name) ?: linkage;
}

static const char *full_path(struct source_lines *lines, struct source_unit *unit, const char *file)
{
	const char *dir = die_string(&unit->die, DW_AT_comp_dir);
	if (!file || file[0] == '/' || !dir || dir[0] != '/')
		return file;
	scoped(buf_deinit) struct buf path = { 0 };
	buf_printf(&path, "%s/%s", dir, strncmp(file, "./", 2) ? file : file + 2);
	uint32_t id = path.failed ? 0 : intern_add(&lines->paths, path.data, path.size);
	return id ? (const char *)intern_get(&lines->paths, id).data : file;
}

static struct source_name call_site(struct source_unit *unit, Dwarf_Die *inlined)
{
	struct source_name site = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;
	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &number) &&
	    !dwarf_getsrcfiles(&unit->die, &files, NULL))
		site.file = dwarf_filesrc(files, number, NULL, NULL);
	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &number))
		site.line = (uint32_t)number;
	return site;
}

uint32_t source_lines_find(struct source_lines *lines, uint64_t address,
			   struct source_name names[INLINE_DEPTH_LIMIT])
{
	const struct range *range = ranges_find(&lines->unit_ranges, address);
	if (!range)
		return 0;
	struct source_unit *unit = lines->units.items[range->value];
	if (!unit->indexed)
		unit_index(lines, unit);
	Dwarf_Die chain[INLINE_DEPTH_LIMIT];
	uint32_t count = unit_functions_at(unit, address, chain);

	/* libdw sorts a unit's rows by address, which mixes a discarded function's with the rest.
	 */
	Dwarf_Line *row =
		address < unit->discarded_end ? NULL : dwarf_getsrc_die(&unit->die, address);
	int line = 0;
	dwarf_lineno(row, &line);
	names[0] = (struct source_name){
		.file = full_path(lines, unit, dwarf_linesrc(row, NULL, NULL)),
		.line = (uint32_t)line,
	};
	for (uint32_t i = 0; i < count; i++) {
		if (i) {
			names[i] = call_site(unit, &chain[count - i]);
			names[i].file = full_path(lines, unit, names[i].file);
		}
		names[i].function = function_name(&chain[count - 1 - i]);
	}
	return MAX(count, 1);
}
