/* The symbols of an object, gathered from its files. */
#pragma once

#include "base/intern.h"
#include "symbols/go_table.h"
#include "symbols/ranges.h"

enum symbol_kind {
	SYMBOL_FUNCTION = 1,
	SYMBOL_IFUNC = 2, /* The resolver that picks a function, under that function's name. */
	SYMBOL_LABEL = 4, /* Code with no type, from assembly. */
	SYMBOL_STUB = 8,  /* "name@plt" */
	SYMBOL_DATA = 16,
	SYMBOL_CODE = SYMBOL_FUNCTION | SYMBOL_IFUNC | SYMBOL_LABEL | SYMBOL_STUB,
};

struct symbol {
	uint64_t address; /* As objdump numbers it. */
	uint64_t size;	  /* Where the file gives none, the distance to the next symbol. */
	const char *name; /* Mangled, without its version. */
	uint8_t kind;
	bool local;
	bool size_guessed;
};

/* A zeroed one is empty. It borrows names from the files, which must stay open. */
struct symtab {
	VEC(struct symbol) symbols; /* By address; of several names for one, the best is last. */
	struct ranges code, data;
	struct intern names;
};

/* Adds .symtab and .dynsym. These are false when memory runs out. */
bool symtab_add_file(struct symtab *table, const struct elf_file *file);
bool symtab_add_go(struct symtab *table, const struct go_table *go);
bool symtab_add_stubs(struct symtab *table, const struct elf_file *file);
bool symtab_finish(struct symtab *table);
void symtab_deinit(struct symtab *table);

/* The symbol that holds the address, or NULL. */
const struct symbol *symtab_find(const struct symtab *table, uint64_t address, bool data);

/* Whether a section of this name holds PLT stubs. */
bool section_is_plt(const char *name);
