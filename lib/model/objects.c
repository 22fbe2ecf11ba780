#include <search.h>

#include "base/util.h"
#include "model/mappings.h"

static int compare_objects(const void *left, const void *right)
{
	const struct object *a = left, *b = right;
	/* The identity is everything from the build id's size to the generation, and the path. */
	size_t start = offsetof(struct object, build_id_size), end = offsetof(struct object, user);
	return memcmp((const char *)a + start, (const char *)b + start, end - start)
		       ?: strcmp(a->path, b->path);
}

struct object *object_of_mapping(const struct tracer_event *event)
{
	struct bytes path = event_bytes(event, event->mapping.path);
	struct object *object = object_create(path.size ? path : bytes_of_string("[anon]"),
					      event_bytes(event, event->mapping.build_id));
	if (!object)
		return NULL;
	object->device = event->mapping.device;
	object->inode = event->mapping.inode;
	object->generation = event->mapping.generation;
	return object;
}

struct object *objects_find(struct model *model, const struct tracer_event *event)
{
	struct object *object = object_of_mapping(event);
	if (!object)
		return NULL;
	struct object **found = tsearch(object, &model->objects, compare_objects);
	if (!found || *found != object)
		object_put(object);
	return found ? *found : NULL;
}

typedef VEC(struct object *) object_list;

static void list_if_unused(const void *node, VISIT visit, void *list)
{
	struct object *object = *(struct object *const *)node;
	/* One that memory runs out for stays until the next time. */
	if ((visit == postorder || visit == leaf) &&
	    __atomic_load_n(&object->references, __ATOMIC_ACQUIRE) == 1)
		(void)vec_push((object_list *)list, object);
}

void objects_prune(struct model *model)
{
	scoped_vec object_list unused = { 0 };
	twalk_r(model->objects, list_if_unused, &unused);
	vec_for_each(&unused, object) {
		tdelete(*object, &model->objects, compare_objects);
		object_put(*object);
	}
}

static void release(void *object)
{
	object_put(object);
}

void objects_clear(struct model *model)
{
	tdestroy(model->objects, release);
	model->objects = NULL;
}
