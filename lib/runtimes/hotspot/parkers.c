/*
 * The owner of the java.util.concurrent lock for which a sleeping thread has parked. Java's fields
 * are in none of the machine's tables, so each is known by what it points to: the thread's
 * parkBlocker by its class, and that lock's owner by the address of its JavaThread.
 */
#include "runtimes/hotspot/hotspot.h"

#define FIRST_VERSION_WITH_THREAD_HANDLES 16
#define THREAD_FIELDS_SIZE 256
/* These come first in their objects, after a header of at most two words. */
#define OWNER_FIELD_END (3 * WORD_SIZE)
#define EETOP_FIELD_END (6 * WORD_SIZE)

#define LOCKS "java.util.concurrent.locks."

enum object_type {
	OBJECT_OTHER,
	OBJECT_CARRIER,
	OBJECT_LOCK,
	OBJECT_READ_WRITE_LOCK,
};

static const char *const class_prefixes[] = {
	[OBJECT_CARRIER] = "jdk.internal.misc.CarrierThread",
	[OBJECT_LOCK] = LOCKS "ReentrantLock$",
	[OBJECT_READ_WRITE_LOCK] = LOCKS "ReentrantReadWriteLock$",
};

struct heap {
	struct hotspot *vm;
	uint64_t base;
	uint32_t shift;
};

static bool name_starts_with(const struct buf *name, const char *start)
{
	return name->size >= strlen(start) && !memcmp(name->data, start, strlen(start));
}

/* A lock's state is in an object of an inner class, FairSync or NonfairSync. */
static enum object_type named_type(const struct buf *name)
{
	for (enum object_type type = OBJECT_CARRIER; type < ARRAY_SIZE(class_prefixes); type++)
		if (name_starts_with(name, class_prefixes[type]) &&
		    (type == OBJECT_CARRIER || memmem(name->data, name->size, "Sync", 4)))
			return type;
	return OBJECT_OTHER;
}

static enum object_type object_type(struct hotspot *vm, uint64_t object)
{
	uint64_t header[2];
	if (!object || object % WORD_SIZE ||
	    !runtime_read(vm->process, object, header, sizeof(header)))
		return OBJECT_OTHER;
	uint64_t class = object_class(vm, header[0], header[1]);
	const struct map_entry *known = map_find(&vm->class_types, class);
	if (known)
		return known->value;
	if (!class_name_read(vm, class))
		return OBJECT_OTHER;
	enum object_type type = named_type(&vm->name);
	struct map_entry *entry = map_insert(&vm->class_types, class);
	if (entry)
		entry->value = type;
	return type;
}

/* What the bytes at the offset point to, if they are a compressed reference or else a whole one. */
static uint64_t reference_at(const struct heap *heap, struct bytes fields, size_t offset,
			     bool whole)
{
	uint64_t value = field_get(fields, offset, whole ? WORD_SIZE : sizeof(uint32_t));
	if (whole)
		return offset % WORD_SIZE ? 0 : value;
	return value ? heap->base + (value << heap->shift) : 0;
}

static uint64_t thread_object(struct hotspot *vm, const struct java_thread *thread)
{
	if (vm->layout.thread_object == FIELD_ABSENT)
		return 0;
	uint64_t object = peek64(vm->process, thread->address + vm->layout.thread_object);
	return vm->version >= FIRST_VERSION_WITH_THREAD_HANDLES ? peek64(vm->process, object)
								: object;
}

static const struct java_thread *thread_of_object(struct hotspot *vm, uint64_t object)
{
	uint64_t words[EETOP_FIELD_END / WORD_SIZE];
	if (!object || !runtime_read(vm->process, object, words, sizeof(words)))
		return NULL;
	vec_for_each(&vm->threads, thread)
		for (size_t i = 1; i < ARRAY_SIZE(words); i++)
			if (words[i] == thread->address)
				return thread;
	return NULL;
}

static const struct java_thread *lock_owner(const struct heap *heap, uint64_t lock, bool whole)
{
	unsigned char copy[OWNER_FIELD_END];
	struct bytes fields = { copy, sizeof(copy) };
	if (!runtime_read(heap->vm->process, lock, copy, sizeof(copy)))
		return NULL;
	const struct java_thread *owner = NULL;
	for (size_t at = WORD_SIZE; at <= 2 * WORD_SIZE && !owner; at += sizeof(uint32_t)) {
		uint64_t object = reference_at(heap, fields, at, whole);
		owner = thread_of_object(heap->vm, object);
		/* Otherwise the address was that of a neighbour in the heap. */
		if (owner && thread_object(heap->vm, owner) != object)
			owner = NULL;
	}
	return owner;
}

static bool fields_read(struct hotspot *vm, uint64_t object, struct buf *ret)
{
	uint64_t class = object_class(vm, peek64(vm->process, object),
				      peek64(vm->process, object + WORD_SIZE));
	uint64_t size = peek32(vm->process, class + vm->layout.class_instance_size);
	return peek_bytes(vm->process, object, MIN(size, THREAD_FIELDS_SIZE), THREAD_FIELDS_SIZE,
			  ret);
}

bool parker_find(struct hotspot *vm, const struct java_thread *thread, struct parked_for *ret)
{
	const struct hotspot_layout *layout = &vm->layout;
	scoped(buf_deinit) struct buf fields = { 0 };
	uint64_t object = thread_object(vm, thread);
	vm->has_virtual_threads |= object_type(vm, object) == OBJECT_CARRIER;
	if (!object || !fields_read(vm, object, &fields))
		return false;
	struct heap heap = { vm, peek64(vm->process, layout->object_base),
			     peek32(vm->process, layout->object_shift) % 32 };
	for (size_t at = WORD_SIZE; at < fields.size; at += sizeof(uint32_t)) {
		for (int whole = 0; whole <= 1; whole++) {
			uint64_t lock = reference_at(&heap, buf_bytes(&fields), at, whole);
			enum object_type type = object_type(vm, lock);
			if (type < OBJECT_LOCK)
				continue;
			*ret = (struct parked_for){
				lock,
				type == OBJECT_LOCK ? "ReentrantLock" : "ReentrantReadWriteLock",
				lock_owner(&heap, lock, whole),
			};
			return true;
		}
	}
	return false;
}
