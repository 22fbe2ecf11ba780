/* The C allocation functions, in front of whichever allocator comes next. */
#include <malloc.h>
#include <string.h>

#include "heap.h"

#define MALLOCX_ALIGNMENT(flags) ((size_t)1 << ((flags)&0x3f))
#define MALLOCX_ZERO 0x40

/* jemalloc's own interface. */
void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);

extern struct next first_next[] __asm__("__start_next_functions");
extern struct next last_next[] __asm__("__stop_next_functions");

/* Volatile, because dlsym() is declared as a function that calls nothing of ours. */
static __thread volatile bool is_finding;

/*
 * Since glibc 2.34, dlsym() allocates only when it fails, which it does not for malloc itself.
 * Before, it calls calloc() first, and manages without if that fails.
 */
void *symbol_find(void *handle, const char *name)
{
	KEEP_ERRNO;
	uint64_t credit = heap_thread.credit;
	heap_thread.credit = UINT64_MAX; /* Its error message is not the program's. */
	is_finding = true;
	void *symbol = dlsym(handle, name);
	is_finding = false;
	while (!symbol && dlerror())
		;
	heap_thread.credit = credit;
	return symbol;
}

void next_find(struct next *next)
{
	next->function = symbol_find(RTLD_NEXT, next->name);
	next->known = true;
}

/* dlerror() calls these, and a look-up in its middle would free the message under it. */
#define BASIC(name)                                         \
	static inline __typeof__(&(name)) next_##name(void) \
	{                                                   \
		return NEXT(name);                          \
	}
BASIC(malloc)
BASIC(calloc)
BASIC(realloc)
BASIC(free)

/* Later, dlsym() could wait for the loader's lock, or wipe an error that the host has yet to read.
 */
__attribute__((constructor)) void nexts_find(void)
{
	next_free();
	next_malloc();
	next_calloc();
	next_realloc();
	for (struct next *next = first_next; next < last_next; next++)
		next_get(next);
}

EXPORT void *malloc(size_t size)
{
	next_free(); /* dlsym() frees its last message, so inside free would be too late. */
	return HOOK_ALLOCATE(size, next_malloc()(size));
}

EXPORT void free(void *block)
{
	HOOK_FREE(block, next_free()(block));
}

EXPORT void *calloc(size_t count, size_t size)
{
	if (unlikely(is_finding))
		return NULL;
	return HOOK_ALLOCATE(count * size, next_calloc()(count, size));
}

EXPORT void *realloc(void *old, size_t size)
{
	return HOOK_REALLOCATE(old, size, next_realloc()(old, size));
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	return HOOK_ALLOCATE(size, NEXT(memalign)(alignment, size));
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	return HOOK_ALLOCATE(size, NEXT(aligned_alloc)(alignment, size));
}

EXPORT int posix_memalign(void **ret, size_t alignment, size_t size)
{
	int errnum;
	HOOK_ALLOCATE(size, (errnum = NEXT(posix_memalign)(ret, alignment, size)) ? NULL : *ret);
	return errnum;
}

EXPORT void *valloc(size_t size)
{
	return HOOK_ALLOCATE(size, NEXT(valloc)(size));
}

EXPORT void *pvalloc(size_t size)
{
	return HOOK_ALLOCATE(size, NEXT(pvalloc)(size));
}

/* Programs test for the next four by weak reference, so each must also work without jemalloc. */
static void *mallocx_emulate(size_t size, int flags)
{
	void *block = memalign(MALLOCX_ALIGNMENT(flags), size);
	return block && (flags & MALLOCX_ZERO) ? memset(block, 0, malloc_usable_size(block))
					       : block;
}

static void *rallocx_emulate(void *old, size_t size, int flags)
{
	void *block = mallocx_emulate(size, flags);
	if (block) {
		memcpy(block, old, MIN(size, malloc_usable_size(old)));
		free(old);
	}
	return block;
}

EXPORT void *mallocx(size_t size, int flags)
{
	return HOOK_ALLOCATE(size, (NEXT(mallocx) ?: mallocx_emulate)(size, flags));
}

EXPORT void *rallocx(void *old, size_t size, int flags)
{
	__typeof__(&rallocx) next = NEXT(rallocx) ?: rallocx_emulate;
	return HOOK_REALLOCATE(old, size, next(old, size, flags));
}

EXPORT void dallocx(void *block, int flags)
{
	__typeof__(&dallocx) next = NEXT(dallocx);
	HOOK_FREE(block, next ? next(block, flags) : free(block));
}

EXPORT void sdallocx(void *block, size_t size, int flags)
{
	__typeof__(&sdallocx) next = NEXT(sdallocx);
	HOOK_FREE(block, next ? next(block, size, flags) : free(block));
}

EXPORT int dlclose(void *handle)
{
	int result = NEXT(dlclose)(handle);
	heap_code_unloaded();
	return result;
}
