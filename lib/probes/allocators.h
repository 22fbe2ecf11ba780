/* The functions by which programs allocate memory. */
#pragma once

#include "symbols/symtab.h"
#include "wire/heap_probes.h"

struct allocator_function {
	enum heap_signature like;
	unsigned argument_count;
};

enum allocator_kind {
	ALLOCATOR_NONE,
	ALLOCATOR_PLAIN, /* C++'s new and delete call its malloc and free. */
	ALLOCATOR_WITH_OPERATORS,
};

/* Of the file that has these symbols. The table need not be finished. */
enum allocator_kind allocator_kind_of(const struct symtab *symbols);
/* False if the symbol is no entry point of such an allocator. */
bool allocator_function_of(const struct symbol *symbol, enum allocator_kind kind,
			   struct allocator_function *ret);
