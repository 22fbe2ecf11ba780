/* The C allocation functions, in front of whichever allocator comes next: glibc's or jemalloc. */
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

/* Since glibc 2.34, dlsym() allocates only when it fails, which it does not for malloc itself. */
void next_find(struct next *next)
{
	KEEP_ERRNO;
	uint64_t credit = heap_thread.credit;
	heap_thread.credit = UINT64_MAX; /* Its error message is not the program's. */
	next->function = dlsym(RTLD_NEXT, next->name);
	next->known = true;
	while (!next->function && dlerror())
		;
	heap_thread.credit = credit;
}

/* Later, dlsym() could wait for the loader's lock, or wipe an error that the host has yet to read.
 */
__attribute__((constructor)) static void nexts_find(void)
{
	for (struct next *next = first_next; next < last_next; next++)
		next_get(next);
}

static inline __typeof__(&free) next_free(void)
{
	return NEXT(free);
}

EXPORT void *malloc(size_t size)
{
	next_free(); /* dlsym() frees its last message, so inside free would be too late. */
	return HEAP_ALLOCATE(size, NEXT(malloc)(size));
}

EXPORT void free(void *block)
{
	HEAP_FREE(block, next_free()(block));
}

EXPORT void *calloc(size_t count, size_t size)
{
	return HEAP_ALLOCATE(count * size, NEXT(calloc)(count, size));
}

static inline struct heap_resize resize_begin(const void *old)
{
	return heap_freeing(old) ? heap_resize_begin(old) : (struct heap_resize){ 0 };
}

static inline void *resize_end(struct heap_resize resize, void *block, size_t size)
{
	heap_thread.freeing = NULL;
	if (resize.value)
		heap_resize_end(resize, !block && size);
	return block;
}

EXPORT void *realloc(void *old, size_t size)
{
	struct heap_resize resize = resize_begin(old);
	return HEAP_ALLOCATE(size, resize_end(resize, NEXT(realloc)(old, size), size));
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	return HEAP_ALLOCATE(size, NEXT(memalign)(alignment, size));
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	return HEAP_ALLOCATE(size, NEXT(aligned_alloc)(alignment, size));
}

EXPORT int posix_memalign(void **ret, size_t alignment, size_t size)
{
	int errnum;
	HEAP_ALLOCATE(size, (errnum = NEXT(posix_memalign)(ret, alignment, size)) ? NULL : *ret);
	return errnum;
}

EXPORT void *valloc(size_t size)
{
	return HEAP_ALLOCATE(size, NEXT(valloc)(size));
}

EXPORT void *pvalloc(size_t size)
{
	return HEAP_ALLOCATE(size, NEXT(pvalloc)(size));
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
	return HEAP_ALLOCATE(size, (NEXT(mallocx) ?: mallocx_emulate)(size, flags));
}

EXPORT void *rallocx(void *old, size_t size, int flags)
{
	__typeof__(&rallocx) next = NEXT(rallocx) ?: rallocx_emulate;
	struct heap_resize resize = resize_begin(old);
	return HEAP_ALLOCATE(size, resize_end(resize, next(old, size, flags), size));
}

EXPORT void dallocx(void *block, int flags)
{
	__typeof__(&dallocx) next = NEXT(dallocx);
	HEAP_FREE(block, next ? next(block, flags) : free(block));
}

EXPORT void sdallocx(void *block, size_t size, int flags)
{
	__typeof__(&sdallocx) next = NEXT(sdallocx);
	HEAP_FREE(block, next ? next(block, size, flags) : free(block));
}

EXPORT int dlclose(void *handle)
{
	int result = NEXT(dlclose)(handle);
	heap_code_unloaded();
	return result;
}
