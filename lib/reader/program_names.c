#include "reader/program_names.h"

#include "base/util.h"

struct tracer_error *program_names_add(struct program_names *names,
				       const struct tracer_event *event)
{
	struct bytes path = event_bytes(event, event->program_name.path);
	struct bytes name = event_bytes(event, event->program_name.name);
	if (!path.size)
		return NULL;
	uint32_t path_id = intern_add(&names->texts, path.data, path.size);
	uint32_t name_id = name.size ? intern_add(&names->texts, name.data, name.size) : 0;
	struct map_entry *entry = path_id ? map_insert(&names->by_path, path_id) : NULL;
	if (!entry || (name.size && !name_id))
		return tracer_error_nomem();
	entry->value = name_id;
	return NULL;
}

const char *program_names_find(const struct program_names *names, const char *path)
{
	const struct map_entry *entry =
		names->by_path.count
			? map_find(&names->by_path, intern_find(&names->texts, path, strlen(path)))
			: NULL;
	return entry && entry->value
		       ? (const char *)intern_get(&names->texts, (uint32_t)entry->value).data
		       : basename(path);
}

void program_names_deinit(struct program_names *names)
{
	intern_deinit(&names->texts);
	map_deinit(&names->by_path);
}
