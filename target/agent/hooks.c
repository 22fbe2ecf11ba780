/*
 * Where the detours in an allocator's functions lead. A hook gets the function's first four
 * arguments, and the way on into the function.
 *
 * One function often calls another, as realloc does malloc. Only the outermost hook records.
 */
#include "agent.h"

/* An allocator uses far less stack than this. It bounds the harm of a longjmp() out of one. */
#define NESTING_REACH (32 * KIB)

typedef uintptr_t word;
typedef void *allocator_fn(word first, word second, word third, word fourth);

#define HOOK_PARAMETERS                                                         \
	(word first, word second, word third, word fourth, allocator_fn * next, \
	 allocator_fn * nothrow)
#define HOOK(name)                                            \
	__attribute__((noinline)) void *name HOOK_PARAMETERS; \
	void *name HOOK_PARAMETERS
#define NEXT() next(first, second, third, fourth)
#define FRAME ((void *const *)__builtin_frame_address(0))
#define INLINE static inline __attribute__((always_inline))

/* NULL if the call is to pass unseen. Otherwise it ends with call_end(). */
INLINE struct agent_thread *call_begin(void *const *frame)
{
	struct agent_thread *thread = likely(agent_listeners()) ? agent_thread_self() : NULL;
	if (unlikely(!thread || thread->outer_frame - (uintptr_t)frame - 1 < NESTING_REACH))
		return NULL;
	thread->outer_frame = (uintptr_t)frame;
	return thread;
}

INLINE void *call_end(struct agent_thread *thread, void *block, size_t size, struct heap_call call)
{
	for_each_listener(session, agent_listeners()) {
		struct heap_thread *part = agent_part(thread, session);
		part->allocated = NULL;
		heap_allocated(part, block, size, call);
	}
	thread->outer_frame = 0;
	return block;
}

INLINE void *allocate(allocator_fn *next, word first, word second, word third, word fourth,
		      size_t size, struct heap_call call)
{
	struct agent_thread *thread = call_begin(call.frame);
	return thread ? call_end(thread, NEXT(), size, call) : NEXT();
}

INLINE void *reallocate(allocator_fn *next, word first, word second, word third, word fourth,
			void *old, size_t size, struct heap_call call)
{
	struct agent_thread *thread = call_begin(call.frame);
	if (!thread)
		return NEXT();
	struct heap_resize resizes[AGENT_SESSION_LIMIT];
	unsigned listeners = agent_listeners();
	for_each_listener(session, listeners)
		resizes[session] = heap_resize_begin(agent_part(thread, session), old);
	void *block = NEXT();
	/* Python keeps a block whose new size is 0. */
	for_each_listener(session, listeners)
		heap_resize_end(agent_part(thread, session), resizes[session], block,
				size ?: call.from_python);
	return call_end(thread, block, size, call);
}

static __attribute__((noinline)) void *
release_recorded(word first, word second, word third, word fourth, allocator_fn *next, void *block)
{
	struct agent_thread *thread = call_begin(FRAME);
	if (!thread)
		return NEXT();
	for_each_listener(session, agent_listeners())
		if (heap_may_have_recorded(session, block))
			heap_send_free(agent_part(thread, session), block);
	void *result = NEXT();
	thread->outer_frame = 0;
	return result;
}

/* With several listeners it is the first, and with none any. */
INLINE unsigned sole_listener(unsigned listeners)
{
	return (unsigned)__builtin_ctz(listeners | 1u << (AGENT_SESSION_LIMIT - 1));
}

INLINE void *release(allocator_fn *next, word first, word second, word third, word fourth,
		     void *block)
{
	unsigned listeners = agent_listeners();
	if (likely(powerof2(listeners)) && !heap_may_have_recorded(sole_listener(listeners), block))
		return NEXT();
	return release_recorded(first, second, third, fourth, next, block);
}

#define ARGUMENTS next, first, second, third, fourth
#define FROM_C ((struct heap_call){ FRAME })

HOOK(agent_malloc)
{
	return allocate(ARGUMENTS, first, FROM_C);
}

/*
 * For a malloc that calls no other hooked function. Nothing then has to be done after it for a
 * block that is not sampled, so the common case needs no frame.
 */
HOOK(agent_innermost_malloc)
{
	unsigned listeners = agent_listeners(), session = sole_listener(listeners);
	struct agent_thread *thread = listeners == 1u << session ? agent_thread_if_home() : NULL;
	if (unlikely(!thread || thread->outer_frame ||
		     thread->generations[session] != agent_control.leases[session].generation ||
		     first >= thread->parts[session].credit))
		return agent_malloc(first, 0, 0, 0, next, NULL);
	thread->parts[session].credit -= first;
	thread->parts[session].allocated = NULL;
	return ((void *(*)(size_t))(void *)next)(first);
}

HOOK(agent_calloc)
{
	return allocate(ARGUMENTS, first * second, FROM_C);
}

HOOK(agent_realloc)
{
	return reallocate(ARGUMENTS, (void *)first, second, FROM_C);
}

HOOK(agent_memalign)
{
	return allocate(ARGUMENTS, second, FROM_C);
}

HOOK(agent_posix_memalign)
{
	struct agent_thread *thread = call_begin(FRAME);
	if (!thread)
		return NEXT();
	void *errnum = NEXT();
	call_end(thread, (int)(word)errnum ? NULL : *(void **)first, third, FROM_C);
	return errnum;
}

HOOK(agent_free)
{
	return release(ARGUMENTS, (void *)first);
}

/*
 * The program's unwinder does not know the agent, so no exception may pass through its frames. This
 * hook asks the operator's twin that does not throw, and leaves a failure to the operator itself,
 * by a tail call. The twin's last argument is a reference that it does not read.
 */
HOOK(agent_new)
{
	struct agent_thread *thread = call_begin(FRAME);
	void *block =
		thread ? call_end(thread, nothrow(first, second, third, 0), first, FROM_C) : NULL;
	return block ?: NEXT();
}

/* These stand in Python's tables of functions, and have the allocator's context first. */
#define PYTHON_ARGUMENTS(index) \
	(allocator_fn *)agent_control.program.python.functions[index], first, second, third, 0
#define FROM_PYTHON ((struct heap_call){ FRAME, true })

HOOK(agent_python_malloc)
{
	return allocate(PYTHON_ARGUMENTS(0), second, FROM_PYTHON);
}

HOOK(agent_python_calloc)
{
	return allocate(PYTHON_ARGUMENTS(1), second * third, FROM_PYTHON);
}

HOOK(agent_python_realloc)
{
	return reallocate(PYTHON_ARGUMENTS(2), (void *)second, third, FROM_PYTHON);
}

HOOK(agent_python_free)
{
	return release(PYTHON_ARGUMENTS(3), (void *)second);
}

/*
 * Blank pages. The detours' code is written into further mappings of them, so that a profiler has a
 * name for it and does not take it for a JIT compiler's.
 */
#define TEXT_OF(number) #number
#define BLANK_FUNCTION(name, size, alignment)                                             \
	__asm__(".pushsection .text.blank, \"ax\"\n.balign " TEXT_OF(                     \
		alignment) "\n" name ":\n.zero " TEXT_OF(size) "\n.type " name            \
							       ", %function\n.size " name \
							       ", " TEXT_OF(size) "\n.popsection")
BLANK_FUNCTION("agent_detour", AGENT_DETOUR_ROOM, SMALLEST_PAGE_SIZE);
