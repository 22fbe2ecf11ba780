/* The preload library's side of target/hooks/. */
#pragma once

#include <dlfcn.h>

#include "preload.h"
#include "target/hooks/heap.h"

extern __thread struct heap_thread heap_thread __attribute__((visibility("hidden")));
extern bool heap_connected __attribute__((visibility("hidden")));

void heap_connect(void);
void heap_code_unloaded(void);
/* Makes libc's own symbols lead to hooks too. */
void libc_exports_redirect(void);

static inline struct heap_thread *this_thread(void)
{
	/* Other libraries' constructors run before this one's. */
	if (unlikely(!heap_connected))
		heap_connect();
	return &heap_thread;
}

#define HOOK_ALLOCATE(size, call) (this_thread(), HEAP_ALLOCATE(&heap_thread, size, call))
#define HOOK_REALLOCATE(old, size, call) \
	(this_thread(), HEAP_REALLOCATE(&heap_thread, old, size, call))
#define HOOK_FREE(block, call) HEAP_FREE(&heap_thread, block, call)

/* The definition that one of this library's hides. The linker gathers these into an array. */
struct next {
	const char *name;
	void *function; /* NULL if there is none. */
	bool known;
} __attribute__((aligned(32)));

/* dlsym(), leaving no error behind. */
void *symbol_find(void *handle, const char *name);
void next_find(struct next *next);
void nexts_find(void);

static inline void *next_get(struct next *next)
{
	/* Other libraries' constructors run before this one's. */
	if (unlikely(!next->known))
		next_find(next);
	return next->function;
}

#define NEXT_NAMED(function, symbol)                                                       \
	({                                                                                 \
		static struct next next_                                                   \
			__attribute__((section("next_functions"))) = { .name = (symbol) }; \
		(__typeof__(&(function)))next_get(&next_);                                 \
	})
#define NEXT(function) NEXT_NAMED(function, #function)
