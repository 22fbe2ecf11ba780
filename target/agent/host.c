/* What target/hooks/ and the compiler ask of their host. */
#include <dlfcn.h>
#include <string.h>

#include "agent.h"
#include "bare.h"
#include "target/hooks/python.h"

#define THREAD_PROBE_LIMIT 32

typedef int find_object_fn(void *address, struct dl_find_object *ret);

struct agent_control agent_control;
struct agent_thread agent_threads[1 << THREAD_BITS] __attribute__((aligned(SMALLEST_PAGE_SIZE)));
/* A page to itself, which the kernel wipes in the child of a fork. */
uint64_t agent_identity[SMALLEST_PAGE_SIZE / 8] __attribute__((aligned(SMALLEST_PAGE_SIZE)));

void *memcpy(void *to, const void *from, size_t size)
{
	bytes_copy_bare(to, from, size);
	return to;
}

void *memset(void *to, int value, size_t size)
{
	for (volatile char *byte = to; size--; byte++)
		*byte = (char)value;
	return to;
}

const uint8_t *host_frame_index(uintptr_t pc)
{
	find_object_fn *find_object = (find_object_fn *)agent_control.program.find_object;
	struct dl_find_object found;
	if (find_object)
		return find_object((void *)pc, &found) ? NULL : found.dlfo_eh_frame;
	const struct agent_object *object = agent_control.objects;
	for (; object < agent_control.objects + AGENT_OBJECT_LIMIT && object->end; object++)
		if (pc >= object->start && pc < object->end)
			return (const uint8_t *)object->frame_index;
	return NULL;
}

struct agent_thread *agent_thread_claim(uintptr_t pointer, uint32_t tid)
{
	for (size_t i = 0; i < THREAD_PROBE_LIMIT; i++) {
		struct agent_thread *thread = &agent_threads[(agent_thread_home(pointer) + i) %
							     ARRAY_SIZE(agent_threads)];
		uintptr_t owner = __atomic_load_n(&thread->pointer, __ATOMIC_RELAXED);
		if (!owner && __atomic_compare_exchange_n(&thread->pointer, &owner, pointer, false,
							  __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			owner = pointer;
		if (owner != pointer)
			continue;
		if (thread->tid != tid) {
			thread->outer_frame = 0;
			memset(thread->generations, 0, sizeof(thread->generations));
			thread->tid = tid;
		}
		return thread;
	}
	for_each_listener(session, agent_listeners())
		__atomic_fetch_add(&hook_sessions[session].ring->lost, 1, __ATOMIC_RELAXED);
	return NULL;
}

/* The agent has no start of its own, so each thread sets these. All write the same values. */
static void host_describe(const struct agent_program *program)
{
	host.clock_gettime = (void *)program->clock_gettime;
	host.getcpu = (void *)program->getcpu;
	host.main_stack_top = program->main_stack_top;
	host.has_interpreter = program->has_interpreter;
	host.identity = agent_identity;
	python_api_set((struct python_api){ .thread_state = (void *)program->python.thread_state,
					    .version = (void *)program->python.version });
}

void agent_part_begin(struct agent_thread *thread, unsigned session)
{
	host_describe(&agent_control.program);
	thread->parts[session] = (struct heap_thread){ .session = (uint8_t)session };
	thread->generations[session] = agent_control.leases[session].generation;
}
