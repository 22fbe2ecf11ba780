#include "writer/stacks/late_names.h"

#include "base/map_owned.h"
#include "base/util.h"
#include "format/late_names.h"
#include "symbols/finder.h"

#define SIZE_LIMIT (16 * MIB)

void late_names_add(struct late_names *late, uint32_t pid, struct bytes names)
{
	struct buf *kept = map_get(&late->by_pid, pid);
	/* A reader could not tell two processes of one pid apart. */
	if (kept)
		buf_deinit(kept);
	else if ((late->size += names.size + sizeof(*kept)) <= SIZE_LIMIT &&
		 (kept = map_get_zeroed(&late->by_pid, pid, sizeof(*kept))))
		buf_put(kept, names.data, names.size);
}

void late_names_attach(struct late_names *late, struct encoder *encoder)
{
	map_for_each(&late->by_pid, entry) {
		const struct buf *names = entry->pointer;
		struct object *object = names->size ? perf_map_object((uint32_t)entry->key) : NULL;
		if (object)
			encoder_attach(encoder, late_names_key(object->path), buf_bytes(names));
		object_put(object);
	}
}

void late_names_deinit(struct late_names *late)
{
	map_for_each(&late->by_pid, entry)
		buf_deinit(entry->pointer);
	map_free_all(&late->by_pid);
}
