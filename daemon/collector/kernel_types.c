#include "collector/kernel_types.h"

#include <string.h>

#include "base/intern.h"
#include "base/map.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define FLAVOUR_MARK "___" /* What follows it tells our variants of one type apart. */

struct excerpt {
	const struct btf *kernel;
	struct btf *btf;
	struct map ids; /* From the kernel's to the excerpt's. */
	bool failed;
};

struct tracer_error *kernel_types_load(struct btf **ret)
{
	struct btf *btf = btf__parse_raw(KERNEL_BTF);
	if (!btf && errno == ENOENT)
		return tracer_error_create(
			-ENOTSUP, "this kernel has no BTF (" KERNEL_BTF "): boot one built "
				  "with CONFIG_DEBUG_INFO_BTF=y, as distributions' are");
	if (!btf)
		return tracer_error_create(errno, "read " KERNEL_BTF);
	*ret = btf;
	return NULL;
}

/* The type's id in the excerpt. What it refers to is still in the kernel's numbers. */
static uint32_t excerpt_add(struct excerpt *excerpt, uint32_t id)
{
	if (!id)
		return 0;
	struct map_entry *entry = map_insert(&excerpt->ids, id);
	if (entry && !entry->value) {
		int added = btf__add_type(excerpt->btf, excerpt->kernel,
					  btf__type_by_id(excerpt->kernel, id));
		entry->value = added > 0 ? (uint64_t)added : 0;
	}
	excerpt->failed |= !entry || !entry->value;
	return entry ? (uint32_t)entry->value : 0;
}

/* The nth place at which a type names another, or NULL. It moves when the BTF grows. */
static uint32_t *type_reference(const struct btf *btf, uint32_t id, uint32_t n)
{
	struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, id);
	if (btf_is_composite(type))
		return n < btf_vlen(type) ? &btf_members(type)[n].type : NULL;
	if (btf_is_array(type))
		return n == 0	? &btf_array(type)->type
		       : n == 1 ? &btf_array(type)->index_type
				: NULL;
	return n == 0 && (btf_is_ptr(type) || btf_is_typedef(type) || btf_is_mod(type))
		       ? &type->type
		       : NULL;
}

/* A relocation never looks through a pointer, so each becomes a pointer to void. */
static void excerpt_complete(struct excerpt *excerpt)
{
	struct btf *btf = excerpt->btf;
	for (uint32_t id = 1; id < btf__type_cnt(btf) && !excerpt->failed; id++) {
		bool pointer = btf_is_ptr(btf__type_by_id(btf, id));
		for (uint32_t n = 0; type_reference(btf, id, n); n++) {
			uint32_t to =
				pointer ? 0 : excerpt_add(excerpt, *type_reference(btf, id, n));
			*type_reference(btf, id, n) = to;
		}
	}
}

/* NULL unless it is of a kind that relocations start from. */
static const char *root_name(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	return (btf_is_composite(type) || btf_is_enum(type)) && type->name_off
		       ? btf__name_by_offset(btf, type->name_off)
		       : NULL;
}

struct tracer_error *kernel_types_excerpt(const struct btf *kernel, const struct btf *ours, int fd)
{
	scoped(intern_deinit) struct intern names = { 0 };
	for (uint32_t id = 1; id < btf__type_cnt(ours); id++) {
		const char *name = root_name(ours, id);
		const char *flavour = name ? strstr(name, FLAVOUR_MARK) : NULL;
		if (name &&
		    !intern_add(&names, name, flavour ? (size_t)(flavour - name) : strlen(name)))
			return tracer_error_nomem();
	}
	scoped(btf__free_pointee) struct btf *btf = btf__new_empty();
	if (!btf)
		return tracer_error_nomem();
	struct excerpt excerpt = { kernel, btf };
	for (uint32_t id = 1, count = btf__type_cnt(kernel); id < count; id++) {
		const char *name = root_name(kernel, id);
		if (name && intern_find(&names, name, strlen(name)))
			excerpt_add(&excerpt, id);
	}
	excerpt_complete(&excerpt);
	map_deinit(&excerpt.ids);

	uint32_t size;
	const void *data = excerpt.failed ? NULL : btf__raw_data(btf, &size);
	if (!data)
		return tracer_error_nomem();
	errno = ENOSPC; /* The cause of a short write. */
	return write(fd, data, size) == size
		       ? NULL
		       : tracer_error_create(errno, "copy the kernel's types");
}
