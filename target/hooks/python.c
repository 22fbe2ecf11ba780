#include "target/hooks/python.h"

#include "target/hooks/heap.h"

/* PYMEM_DOMAIN_RAW is malloc's. */
enum domain {
	DOMAIN_MEM = 1,
	DOMAIN_OBJECT,
	DOMAIN_END,
};

static struct python_allocator nexts[DOMAIN_END];

/* The malloc that serves a large block leaves it to this hook, which knows that it has the GIL. */
#define PYTHON_CALL(thread, call)            \
	({                                   \
		(thread)->allocated = NULL;  \
		(thread)->in_python = true;  \
		void *block_ = (call);       \
		(thread)->in_python = false; \
		block_;                      \
	})
#define THIS_CALL ((struct heap_call){ THIS_FRAME, true })

#define DEFINE_HOOKS(name, domain)                                                             \
	static void *name##_malloc(void *context, size_t size)                                 \
	{                                                                                      \
		struct heap_thread *thread = heap_thread_self();                               \
		void *block = PYTHON_CALL(thread, nexts[domain].malloc(context, size));        \
		return heap_allocated(thread, block, size, THIS_CALL);                         \
	}                                                                                      \
	static void *name##_calloc(void *context, size_t count, size_t size)                   \
	{                                                                                      \
		struct heap_thread *thread = heap_thread_self();                               \
		void *block = PYTHON_CALL(thread, nexts[domain].calloc(context, count, size)); \
		return heap_allocated(thread, block, (count) * (size), THIS_CALL);             \
	}                                                                                      \
	static void *name##_realloc(void *context, void *old, size_t size)                     \
	{                                                                                      \
		struct heap_thread *thread = heap_thread_self();                               \
		struct heap_resize resize = heap_resize_begin(thread, old);                    \
		void *block = PYTHON_CALL(thread, nexts[domain].realloc(context, old, size));  \
		heap_resize_end(thread, resize, block, size ?: 1);                             \
		return heap_allocated(thread, block, size, THIS_CALL);                         \
	}                                                                                      \
	static void name##_free(void *context, void *block)                                    \
	{                                                                                      \
		struct heap_thread *thread = heap_thread_self();                               \
		HEAP_FREE(thread, block, nexts[domain].free(context, block));                  \
	}

DEFINE_HOOKS(mem, DOMAIN_MEM)
DEFINE_HOOKS(object, DOMAIN_OBJECT)

/* The context stays as it is, so the allocator is valid at every moment of being copied. */
static void domain_hook(enum domain domain)
{
	struct python_allocator hooks;
	python_api.get_allocator((int)domain, &nexts[domain]);
	hooks.context = nexts[domain].context;
	hooks.malloc = domain == DOMAIN_MEM ? mem_malloc : object_malloc;
	hooks.calloc = domain == DOMAIN_MEM ? mem_calloc : object_calloc;
	hooks.realloc = domain == DOMAIN_MEM ? mem_realloc : object_realloc;
	hooks.free = domain == DOMAIN_MEM ? mem_free : object_free;
	python_api.set_allocator((int)domain, &hooks);
}

void python_hook(struct python_api api)
{
	if (!api.get_allocator || !api.set_allocator || !api.thread_state)
		return;
	python_api_set(api);
	for (enum domain domain = DOMAIN_MEM; domain < DOMAIN_END; domain++)
		domain_hook(domain);
}
