#include "shared/watches.h"

#define USER_ADDRESS_BITS 56

struct tracer_error *watches_parse(const struct recording *recording, struct watches *ret)
{
	json_t *item;
	size_t index;
	ret->count = 0;
	json_array_foreach(json_object_get(recording->options, "watch"), index, item) {
		struct watch watch = { 0 };
		json_int_t addr, size, anchor = 0;
		if (index >= WATCH_LIMIT ||
		    json_unpack(item, "{ss sI sI s?s s?I}", "name", &watch.name, "addr", &addr,
				"size", &size, "file", &watch.file, "anchor", &anchor) ||
		    size < 1 || size > 8 || !powerof2(size) || addr <= 0 || addr % size ||
		    addr >> USER_ADDRESS_BITS)
			return tracer_error_create(
				-EINVAL, "--watch takes at most %d aligned words of user memory",
				WATCH_LIMIT);
		watch.addr = (uint64_t)addr;
		watch.size = (uint64_t)size;
		watch.anchor = (uint64_t)anchor;
		for (size_t i = 0; i < ret->count; i++)
			if (ret->all[i].addr == watch.addr)
				return tracer_error_create(-EINVAL,
							   "--watch %s and %s start at the same "
							   "address; give one of them",
							   ret->all[i].name, watch.name);
		ret->all[ret->count++] = watch;
	}
	return NULL;
}
