#include "probes/allocators.h"

#include <fnmatch.h>

#include "base/util.h"

static const struct {
	const char *name;
	struct allocator_function function;
} functions[] = {
	{ "malloc", { HEAP_LIKE_MALLOC, 1 } },
	{ "valloc", { HEAP_LIKE_MALLOC, 1 } },
	{ "pvalloc", { HEAP_LIKE_MALLOC, 1 } },
	{ "mallocx", { HEAP_LIKE_MALLOC, 2 } },
	{ "calloc", { HEAP_LIKE_CALLOC, 2 } },
	{ "realloc", { HEAP_LIKE_REALLOC, 2 } },
	{ "rallocx", { HEAP_LIKE_REALLOC, 3 } },
	{ "memalign", { HEAP_LIKE_MEMALIGN, 2 } },
	{ "aligned_alloc", { HEAP_LIKE_MEMALIGN, 2 } },
	{ "posix_memalign", { HEAP_LIKE_POSIX_MEMALIGN, 3 } },
	{ "free", { HEAP_LIKE_FREE, 1 } },
	{ "dallocx", { HEAP_LIKE_FREE, 2 } },
	{ "sdallocx", { HEAP_LIKE_FREE, 3 } },
	{ "free_sized", { HEAP_LIKE_FREE, 2 } },
	{ "free_aligned_sized", { HEAP_LIKE_FREE, 3 } },
	/* Redis adds these to its jemalloc. */
	{ "malloc_with_usize", { HEAP_LIKE_MALLOC, 2 } },
	{ "calloc_with_usize", { HEAP_LIKE_CALLOC, 3 } },
	{ "realloc_with_usize", { HEAP_LIKE_REALLOC, 4 } },
	{ "free_with_usize", { HEAP_LIKE_FREE, 2 } },
	/* tcmalloc's and mimalloc's own, where they are not other names of the above. */
	{ "tc_free_sized", { HEAP_LIKE_FREE, 2 } },
	{ "tc_malloc_skip_new_handler", { HEAP_LIKE_MALLOC, 1 } },
	{ "mi_malloc", { HEAP_LIKE_MALLOC, 1 } },
	{ "mi_malloc_small", { HEAP_LIKE_MALLOC, 1 } },
	{ "mi_malloc_aligned", { HEAP_LIKE_MALLOC, 2 } },
	{ "mi_zalloc", { HEAP_LIKE_MALLOC, 1 } },
	{ "mi_zalloc_aligned", { HEAP_LIKE_MALLOC, 2 } },
	{ "mi_calloc", { HEAP_LIKE_CALLOC, 2 } },
	{ "mi_mallocn", { HEAP_LIKE_CALLOC, 2 } },
	{ "mi_realloc", { HEAP_LIKE_REALLOC, 2 } },
	{ "mi_realloc_aligned", { HEAP_LIKE_REALLOC, 3 } },
	{ "mi_free", { HEAP_LIKE_FREE, 1 } },
};

/* A jemalloc that is linked in has a prefix: Redis's, or that of Rust's crate. */
static const char *name_unprefixed(const char *name)
{
	static const char *const prefixes[] = { "je_", "_rjem_" };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return name + strlen(prefixes[i]);
	return name;
}

static bool defines(const struct symtab *symbols, const char *name)
{
	vec_for_each(&symbols->symbols, symbol)
		if (symbol->kind == SYMBOL_FUNCTION && !strcmp(name_unprefixed(symbol->name), name))
			return true;
	return false;
}

enum allocator_kind allocator_kind_of(const struct symtab *symbols)
{
	bool is_mimalloc = defines(symbols, "mi_malloc") || defines(symbols, "mi_malloc_aligned");
	/* libtracer-preload only passes calls on. */
	if (!(is_mimalloc || defines(symbols, "malloc")) || defines(symbols, "tracer_mark"))
		return ALLOCATOR_NONE;
	return is_mimalloc || defines(symbols, "mallocx") || defines(symbols, "tc_malloc")
		       ? ALLOCATOR_WITH_OPERATORS
		       : ALLOCATOR_PLAIN;
}

/* In a mangled name, what may follow the first argument. */
static unsigned operator_argument_count(const char *others)
{
	return 1 + (*others == 'm') + !!strstr(others, "align_val_t") +
	       !!strstr(others, "nothrow_t");
}

bool allocator_function_of(const struct symbol *symbol, enum allocator_kind kind,
			   struct allocator_function *ret)
{
	const char *name = name_unprefixed(symbol->name);
	if (symbol->kind != SYMBOL_FUNCTION || kind == ALLOCATOR_NONE)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (!strcmp(name, functions[i].name)) {
			*ret = functions[i].function;
			return true;
		}
	if (kind != ALLOCATOR_WITH_OPERATORS || strchr(name, '.'))
		return false;
	bool is_new = !fnmatch("_Zn[wa]m*", name, 0) && !strstr(name, "Pv");
	if (!is_new && (fnmatch("_Zd[la]Pv*", name, 0) || strstr(name, "S_")))
		return false;
	ret->like = is_new ? HEAP_LIKE_NEW : HEAP_LIKE_FREE;
	ret->argument_count = operator_argument_count(name + strlen(is_new ? "_Znwm" : "_ZdlPv"));
	return true;
}
