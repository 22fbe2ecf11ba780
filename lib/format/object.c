#include "format/object.h"

#include "base/shortage.h"
#include "base/util.h"

struct object *object_create(struct bytes path, struct bytes build_id)
{
	size_t capacity = MIN(path.size, NAME_SIZE_LIMIT) + 1;
	struct object *object = calloc(1, sizeof(*object) + capacity);
	if (!object) {
		shortage_note();
		return NULL;
	}
	object->references = 1;
	object->build_id_size = (uint32_t)MIN(build_id.size, BUILD_ID_MAX_SIZE);
	if (build_id.size)
		memcpy(object->build_id, build_id.data, object->build_id_size);
	bytes_to_string(path, object->path, capacity);
	return object;
}

struct object *object_get(struct object *object)
{
	if (object)
		__atomic_add_fetch(&object->references, 1, __ATOMIC_RELAXED);
	return object;
}

void object_put(struct object *object)
{
	if (!object || __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL))
		return;
	if (object->release)
		object->release(object);
	free(object);
}
