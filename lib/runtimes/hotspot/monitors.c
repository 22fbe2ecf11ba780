/*
 * Which monitor a thread waits to enter, and who holds it. Both change within microseconds, so BPF
 * reads them with the wait's stack. A thread that sleeps on is read from here.
 */
#include "runtimes/hotspot/hotspot.h"

#define FIRST_VERSION_WITH_HANDLES 15 /* A monitor points to a word that points to its object. */
#define ANONYMOUS_OWNER 1
#define LOCK_STACK_LIMIT 8

/* The program's words, which it sends as two rows. */
enum {
	THREAD = CHAIN_FIRST_FREE_WORD,
	MONITOR,
	OWNER,
	OBJECT,
	HEADER,
	HEADER_CLASS,
};

struct contention {
	uint64_t thread, monitor, owner;
	uint64_t object, header, header_class;
};

void monitors_program(const struct hotspot *vm, int64_t slot, struct chain_program *program)
{
	const struct hotspot_layout *layout = &vm->layout;
	const unsigned end = COLLECTOR_LIMIT; /* The labels before it are those of pauses.c. */
	if (!slot || layout->thread_monitor == FIELD_ABSENT)
		return;
	chain_load(program, THREAD, CHAIN_THREAD_POINTER, slot);
	chain_load(program, MONITOR, THREAD, (int64_t)layout->thread_monitor);
	chain_jump_if_zero(program, end, MONITOR);
	chain_load(program, OWNER, MONITOR, (int64_t)layout->monitor_owner);
	chain_load(program, OBJECT, MONITOR, (int64_t)layout->monitor_object);
	if (vm->version >= FIRST_VERSION_WITH_HANDLES)
		chain_load(program, OBJECT, OBJECT, 0);
	chain_put(program, CHAIN_LOAD, HEADER, OBJECT, 2, 0);
	chain_put(program, CHAIN_EMIT, THREAD, MONITOR, OWNER, CHAIN_ROW_LOCK);
	chain_put(program, CHAIN_EMIT, OBJECT, HEADER, HEADER_CLASS, CHAIN_ROW_LOCK);
	chain_label(program, end);
}

static bool contention_of_rows(const struct runtime_capture *capture, struct contention *ret)
{
	struct chain_row rows[2];
	if (!capture->part_count || capture->parts[0].size < sizeof(rows))
		return false;
	memcpy(rows, capture->parts[0].data, sizeof(rows));
	*ret = (struct contention){ rows[0].words[0], rows[0].words[1], rows[0].words[2],
				    rows[1].words[0], rows[1].words[1], rows[1].words[2] };
	return true;
}

static bool contention_read(struct hotspot *vm, uint64_t thread, struct contention *ret)
{
	const struct hotspot_layout *layout = &vm->layout;
	struct runtime_process *process = vm->process;
	if (layout->thread_monitor == FIELD_ABSENT)
		return false;
	*ret = (struct contention){ thread, peek64(process, thread + layout->thread_monitor) };
	if (!ret->monitor)
		return false;
	ret->owner = peek64(process, ret->monitor + layout->monitor_owner);
	ret->object = peek64(process, ret->monitor + layout->monitor_object);
	if (vm->version >= FIRST_VERSION_WITH_HANDLES)
		ret->object = peek64(process, ret->object);
	ret->header = peek64(process, ret->object);
	ret->header_class = peek64(process, ret->object + WORD_SIZE);
	return true;
}

static struct runtime_function *monitor_name(struct hotspot *vm, const struct contention *found)
{
	if (!class_name_read(vm, object_class(vm, found->header, found->header_class))) {
		vm->name.size = 0;
		buf_put(&vm->name, "Java", strlen("Java"));
	}
	buf_put(&vm->name, " monitor", strlen(" monitor"));
	return runtime_function(vm->process, buf_bytes(&vm->name), bytes_of_string(""));
}

/* A thread lists the objects that it has locked without a monitor. top is from its own start. */
static bool thread_has_locked(struct hotspot *vm, const struct java_thread *thread, uint64_t object)
{
	const struct hotspot_layout *layout = &vm->layout;
	uint64_t locks = thread->address + layout->thread_locks, first = locks + layout->locks_base;
	uint64_t top = thread->address + peek32(vm->process, locks + layout->locks_top);
	for (uint64_t at = first; at < MIN(top, first + LOCK_STACK_LIMIT * WORD_SIZE);
	     at += WORD_SIZE)
		if (peek64(vm->process, at) == object)
			return true;
	return false;
}

/* A monitor that a waiter has made has the holder's place on its stack, or no owner by name. */
static const struct java_thread *owner_find(struct hotspot *vm, const struct contention *found,
					    bool still_held)
{
	bool listed = still_held && found->object && vm->layout.thread_locks != FIELD_ABSENT;
	vec_for_each(&vm->threads, thread) {
		if (found->owner == ANONYMOUS_OWNER
			    ? listed && thread_has_locked(vm, thread, found->object)
			    : found->owner == thread->owner_id ||
				      thread->stack_top - found->owner < thread->stack_size)
			return thread;
	}
	return NULL;
}

static uint32_t outer_tid(struct hotspot *vm, const struct java_thread *thread)
{
	const struct map_entry *known = map_find(&vm->tids, thread->inner_tid);
	if (known)
		return (uint32_t)known->value;
	/* Some are then of threads that have ended. */
	if (vm->tids.count > vm->threads.count)
		map_deinit(&vm->tids);
	uint32_t tid = runtime_find_thread(vm->process, thread->inner_tid);
	struct map_entry *entry = map_insert(&vm->tids, thread->inner_tid);
	if (entry)
		entry->value = tid;
	return tid;
}

bool monitor_awaited(struct hotspot *vm, const struct runtime_capture *capture,
		     struct awaited_lock *ret)
{
	struct contention found = { 0 };
	if (!capture->asleep && !contention_of_rows(capture, &found))
		return false;
	/* The machine's own threads have other things where a Java thread has its monitor. */
	const struct java_thread *waiter = NULL;
	threads_read(vm, capture->time);
	vec_for_each(&vm->threads, thread)
		if (thread->thread_pointer == capture->thread_pointer)
			waiter = thread;
	if (!waiter)
		return false;
	vm->class_base = peek64(vm->process, vm->layout.class_base);
	vm->class_shift = peek32(vm->process, vm->layout.class_shift) % 32;
	const struct java_thread *owner;
	struct parked_for parked;
	if (capture->asleep ? contention_read(vm, waiter->address, &found)
			    : found.thread == waiter->address) {
		owner = found.owner ? owner_find(vm, &found, capture->asleep) : NULL;
		*ret = (struct awaited_lock){ found.monitor, monitor_name(vm, &found) };
	} else if (capture->asleep && parker_find(vm, waiter, &parked)) {
		owner = parked.owner;
		*ret = (struct awaited_lock){
			parked.lock, runtime_function(vm->process, bytes_of_string(parked.name),
						      bytes_of_string(""))
		};
	} else {
		return false;
	}
	if (capture->asleep && !runtime_stack_remains(vm->process, capture->snapshot, UINT64_MAX))
		return false;
	if (owner && owner != waiter)
		ret->owner_tid =
			waiter->inner_tid == capture->tid ? owner->inner_tid : outer_tid(vm, owner);
	return true;
}
