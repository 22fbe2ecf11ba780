/* The machine's list of the threads that run Java. */
#include "runtimes/hotspot/hotspot.h"

#define THREAD_LIMIT 65536
/* Into the C library's description of a thread, which has the values of its first keys. */
#define SLOT_REACH 2048

static void thread_add(struct hotspot *vm, uint64_t address)
{
	const struct hotspot_layout *layout = &vm->layout;
	struct runtime_process *process = vm->process;
	uint64_t system = peek64(process, address + layout->thread_system);
	struct java_thread thread = {
		.address = address,
		.thread_pointer = peek64(process, system + layout->system_pthread),
		.stack_top = peek64(process, address + layout->thread_stack_top),
		.stack_size = peek64(process, address + layout->thread_stack_size),
		.owner_id = layout->thread_owner_id == FIELD_ABSENT
				    ? address
				    : peek64(process, address + layout->thread_owner_id),
		.inner_tid = peek32(process, system + layout->system_tid),
	};
	if (thread.inner_tid)
		(void)vec_push(&vm->threads, thread);
}

void threads_read(struct hotspot *vm, uint64_t time)
{
	const struct hotspot_layout *layout = &vm->layout;
	struct runtime_process *process = vm->process;
	if (time <= vm->threads_seen)
		return;
	vm->threads_seen = now_ns();
	uint64_t next = peek64(process, layout->first_thread);
	uint64_t list = peek64(process, layout->thread_list);
	/* For a process that has ended, the last list is the best. */
	if (next || list)
		vm->threads.count = 0;
	for (size_t i = 0; next && i < THREAD_LIMIT; i++) {
		thread_add(vm, next);
		next = peek64(process, next + layout->thread_next);
	}
	if (!list || vm->threads.count)
		return;
	uint64_t array = peek64(process, list + layout->list_threads);
	uint32_t count = peek32(process, list + layout->list_length);
	for (size_t i = 0; i < MIN(count, THREAD_LIMIT); i++)
		thread_add(vm, peek64(process, array + i * WORD_SIZE));
}

/* HotSpot keeps it under a key of pthread_setspecific(), so it is at one place in every thread. */
static int64_t slot_of(struct hotspot *vm, const struct java_thread *thread)
{
	uint64_t word;
	for (int64_t at = 0; at < SLOT_REACH; at += WORD_SIZE) {
		if (!runtime_read(vm->process, thread->thread_pointer + (uint64_t)at, &word,
				  sizeof(word)))
			break;
		if (word == thread->address)
			return at;
	}
	return 0;
}

bool threads_find_slot(struct hotspot *vm, int64_t *ret)
{
	threads_read(vm, now_ns());
	if (vm->threads.count < 2)
		return false;
	/* The main thread tells the key from the argument that the others are started with. */
	const struct java_thread *first = vm->threads.items, *last = first + vm->threads.count - 1;
	*ret = slot_of(vm, vm->layout.first_thread == FIELD_ABSENT ? first : last);
	return true;
}
