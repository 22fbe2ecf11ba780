/*
 * A library that is opened with RTLD_DEEPBIND looks in libc before it looks here, and so does
 * dlsym() on libc's handle. Both find a hook all the same, once libc's own symbol table has its
 * address. These hooks call libc's function, whichever allocator the rest of the program uses.
 */
#include <gnu/libc-version.h>
#include <link.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>

#include "heap.h"

static struct {
	__typeof__(&malloc) malloc, valloc, pvalloc;
	__typeof__(&calloc) calloc, memalign, aligned_alloc;
	__typeof__(&realloc) realloc;
	__typeof__(&posix_memalign) posix_memalign;
	__typeof__(&free) free;
} libc;

#define DEFINE_HOOK(name, size, parameters, arguments)           \
	static void *name##_hook parameters                      \
	{                                                        \
		return HOOK_ALLOCATE(size, libc.name arguments); \
	}

DEFINE_HOOK(malloc, size, (size_t size), (size))
DEFINE_HOOK(valloc, size, (size_t size), (size))
DEFINE_HOOK(pvalloc, size, (size_t size), (size))
DEFINE_HOOK(calloc, (count * size), (size_t count, size_t size), (count, size))
DEFINE_HOOK(memalign, size, (size_t alignment, size_t size), (alignment, size))
DEFINE_HOOK(aligned_alloc, size, (size_t alignment, size_t size), (alignment, size))

static void *realloc_hook(void *old, size_t size)
{
	return HOOK_REALLOCATE(old, size, libc.realloc(old, size));
}

static int posix_memalign_hook(void **ret, size_t alignment, size_t size)
{
	int errnum;
	HOOK_ALLOCATE(size, (errnum = libc.posix_memalign(ret, alignment, size)) ? NULL : *ret);
	return errnum;
}

static void free_hook(void *block)
{
	HOOK_FREE(block, libc.free(block));
}

struct exports {
	uintptr_t base;
	const ElfW(Ehdr) * header;
	ElfW(Sym) * symbols;
	const char *names;
	const uint32_t *hash_table;
};

static ElfW(Sym) * export_find(const struct exports *exports, const char *name)
{
	uint32_t hash = 5381;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	uint32_t bucket_count = exports->hash_table[0], first = exports->hash_table[1];
	const uint32_t *buckets =
		exports->hash_table + 4 + exports->hash_table[2] * (sizeof(uintptr_t) / 4);
	for (uint32_t i = buckets[hash % bucket_count]; i >= first; i++) {
		if (!strcmp(exports->names + exports->symbols[i].st_name, name))
			return &exports->symbols[i];
		if (buckets[bucket_count + i - first] & 1)
			break;
	}
	return NULL;
}

static int protection_at(const struct exports *exports, uintptr_t address)
{
	const ElfW(Phdr) *segment = (const void *)exports->header + exports->header->e_phoff;
	for (int i = 0; i < exports->header->e_phnum; i++, segment++)
		if (segment->p_type == PT_LOAD &&
		    address - exports->base - segment->p_vaddr < segment->p_memsz)
			return PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
			       (segment->p_flags & PF_W ? PROT_WRITE : 0);
	return PROT_NONE;
}

static void export_redirect(const struct exports *exports, const char *name, void *hook,
			    void *original)
{
	ElfW(Sym) *symbol = export_find(exports, name);
	if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
		return;
	uintptr_t place = (uintptr_t)&symbol->st_value, page = place & -(uintptr_t)getpagesize();
	int protection = protection_at(exports, place);
	if (!protection || mprotect((void *)page, 1, protection | PROT_WRITE) < 0)
		return;
	*(uintptr_t *)original = exports->base + symbol->st_value;
	symbol->st_value = (uintptr_t)hook - exports->base;
	mprotect((void *)page, 1, protection);
}

void libc_exports_redirect(void)
{
	Dl_info info;
	struct link_map *map;
	if (!dladdr1(gnu_get_libc_version(), &info, (void **)&map, RTLD_DL_LINKMAP))
		return;
	struct exports exports = { map->l_addr, info.dli_fbase };
	/* The loader has made these addresses absolute. */
	for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag; entry++) {
		if (entry->d_tag == DT_SYMTAB)
			exports.symbols = (void *)entry->d_un.d_ptr;
		if (entry->d_tag == DT_STRTAB)
			exports.names = (void *)entry->d_un.d_ptr;
		if (entry->d_tag == DT_GNU_HASH)
			exports.hash_table = (void *)entry->d_un.d_ptr;
	}
	if ((uintptr_t)exports.hash_table < exports.base)
		return;
	/* Or this library's hooks would find these as the next ones. */
	nexts_find();
#define REDIRECT(name) export_redirect(&exports, #name, name##_hook, &libc.name)
	REDIRECT(free);
	REDIRECT(realloc);
	REDIRECT(malloc);
	REDIRECT(calloc);
	REDIRECT(valloc);
	REDIRECT(pvalloc);
	REDIRECT(memalign);
	REDIRECT(aligned_alloc);
	REDIRECT(posix_memalign);
}
