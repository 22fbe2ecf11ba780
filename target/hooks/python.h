/*
 * CPython keeps objects of up to 512 bytes in arenas of its own, where a hook on malloc never sees
 * them. These hooks stand in front of that allocator, by the interface that tracemalloc uses.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* PyMemAllocatorEx */
struct python_allocator {
	void *context;
	void *(*malloc)(void *context, size_t size);
	void *(*calloc)(void *context, size_t count, size_t size);
	void *(*realloc)(void *context, void *block, size_t size);
	void (*free)(void *context, void *block);
};

struct python_api {
	void (*get_allocator)(int domain, struct python_allocator *ret); /* PyMem_GetAllocator */
	void (*set_allocator)(int domain, struct python_allocator *allocator);
	const char *(*thread_state)(void); /* PyGILState_GetThisThreadState */
	const unsigned long *version;	   /* Py_Version, which is NULL before 3.11. */
};

extern struct python_api python_api;

void python_api_set(struct python_api api);

/* Call it once. Does nothing unless the program has those functions. */
void python_hook(struct python_api api);

/* Mixes the running Python frames into the hash; false if their layout is unknown. Needs the GIL.
 */
bool python_frames_hash(uint64_t *hash);

static inline bool python_runs_here(void)
{
	return python_api.thread_state && python_api.thread_state();
}

#pragma GCC visibility pop
