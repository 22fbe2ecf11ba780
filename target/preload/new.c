/*
 * C++'s new and delete. libstdc++'s call malloc and free, but jemalloc's go straight to its own
 * insides. There is no next definition where the C++ runtime came by dlopen(RTLD_LOCAL).
 */
#include "heap.h"

typedef void *new_fn(size_t size, size_t second, size_t third);
typedef void delete_fn(void *block, size_t second, size_t third);

/* Out of memory: the caller's own runtime knows its new-handler, and how to throw. */
static void *new_fail(const char *name, const void *caller, size_t size, size_t second,
		      size_t third)
{
	Dl_info info;
	void *object =
		dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	new_fn *own = object ? dlsym(object, name) : NULL;
	if (!own)
		abort();
	dlclose(object);
	return own(size, second, third);
}

static void *new_emulate(size_t size, size_t alignment)
{
	return alignment ? aligned_alloc(alignment, size ?: 1) : malloc(size ?: 1);
}

/* Arguments that a variant does not take are passed on unread. */
#define DEFINE_NEW(name, symbol, aligned)                                                     \
	EXPORT new_fn name __asm__(symbol);                                                   \
	void *name(size_t size, size_t second, size_t third)                                  \
	{                                                                                     \
		new_fn *next = NEXT_NAMED(name, symbol);                                      \
		if (likely(next))                                                             \
			return HOOK_ALLOCATE(size, next(size, second, third));                \
		return new_emulate(size, (aligned) ? second : 0)                              \
			       ?: new_fail(symbol, __builtin_return_address(0), size, second, \
					   third);                                            \
	}

#define DEFINE_DELETE(name, symbol)                                                \
	EXPORT delete_fn name __asm__(symbol);                                     \
	void name(void *block, size_t second, size_t third)                        \
	{                                                                          \
		delete_fn *next = NEXT_NAMED(name, symbol);                        \
		HOOK_FREE(block, next ? next(block, second, third) : free(block)); \
	}

#define NOTHROW "RKSt9nothrow_t"
#define ALIGNED "St11align_val_t"

#define DEFINE_OPERATORS(form, new, delete)                                  \
	DEFINE_NEW(form##_new, new, false)                                   \
	DEFINE_NEW(form##_new_nothrow, new NOTHROW, false)                   \
	DEFINE_NEW(form##_new_aligned, new ALIGNED, true)                    \
	DEFINE_NEW(form##_new_aligned_nothrow, new ALIGNED NOTHROW, true)    \
	DEFINE_DELETE(form##_delete, delete)                                 \
	DEFINE_DELETE(form##_delete_nothrow, delete NOTHROW)                 \
	DEFINE_DELETE(form##_delete_sized, delete "m")                       \
	DEFINE_DELETE(form##_delete_aligned, delete ALIGNED)                 \
	DEFINE_DELETE(form##_delete_aligned_nothrow, delete ALIGNED NOTHROW) \
	DEFINE_DELETE(form##_delete_sized_aligned, delete "m" ALIGNED)

DEFINE_OPERATORS(object, "_Znwm", "_ZdlPv")
DEFINE_OPERATORS(array, "_Znam", "_ZdaPv")
