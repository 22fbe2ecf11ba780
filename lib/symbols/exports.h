/* Symbols by their raw names, straight from a binary's tables: no index, no debug file. */
#pragma once

#include "symbols/go_table.h"

#define MARKER_LIMIT 64

typedef void export_fn(void *arg, const char *name, uint64_t address, uint64_t size);

/*
 * Calls fn for each defined symbol that matches the extended glob: Go's functions, or else the
 * dynamic symbols, or else all. With a dot first, it is the name of a section.
 */
void exports_match(const struct elf_file *file, const struct go_table *go, const char *glob,
		   export_fn *fn, void *arg);

/*
 * Bit n says that the file defines markers[n], a dynamic symbol or, with a dot first, a section.
 * There are at most MARKER_LIMIT.
 */
uint64_t exports_find_markers(const struct elf_file *file, const char *const *markers,
			      size_t count);

/* What to add to the file's addresses in a process that has this executable mapping of it. */
bool exports_load_bias(const struct elf_file *file, uint64_t start, uint64_t size, uint64_t offset,
		       uint64_t *ret);
/*
 * Whether a mapping has neither end of its segment. V8 maps such a part of its code a second time,
 * elsewhere, which says nothing of where the file is loaded.
 */
bool exports_is_second_view(const struct elf_file *file, uint64_t size, uint64_t offset);
