#include "format/object.h"

#include "base/shortage.h"
#include "base/util.h"

static struct object *object_allocate(struct bytes path, size_t extra)
{
	size_t capacity = MIN(path.size, NAME_SIZE_LIMIT) + 1;
	struct object *object = calloc(1, sizeof(*object) + capacity + extra);
	if (!object) {
		shortage_note();
		return NULL;
	}
	object->references = 1;
	bytes_to_string(path, object->path, capacity);
	return object;
}

struct object *object_create(struct bytes path, struct bytes build_id)
{
	struct object *object = object_allocate(path, 0);
	if (object && build_id.size) {
		object->build_id_size = (uint32_t)MIN(build_id.size, BUILD_ID_MAX_SIZE);
		memcpy(object->build_id, build_id.data, object->build_id_size);
	}
	return object;
}

struct object *object_create_function(struct bytes name, struct bytes file)
{
	struct object *object = object_allocate(file, name.size + 1);
	if (!object)
		return NULL;
	char *function = object->path + strlen(object->path) + 1;
	bytes_to_string(name, function, name.size + 1);
	object->function = function;
	return object;
}

const char *runtime_name(enum runtime_id runtime)
{
	static const char *const names[RUNTIME_COUNT] = {
		[RUNTIME_NATIVE] = "native", [RUNTIME_GO] = "go", [RUNTIME_PYTHON] = "python",
		[RUNTIME_JVM] = "jvm",	     [RUNTIME_V8] = "v8", [RUNTIME_RUBY] = "ruby",
		[RUNTIME_PHP] = "php",
	};
	return runtime < RUNTIME_COUNT ? names[runtime] : "unknown";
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
