/*
 * A variable's place in its object. File offsets will not do: .bss has none, and linkers map one
 * page of the file at two addresses. So the key counts from the start of the first mapping.
 */
#include <sys/mman.h>

#include "unwind/unwinder.h"

/* From an object's first mapping to its last, the .bss included. */
#define OBJECT_MAPPING_LIMIT 16

/* The mapping that ends where this one starts, or at most one huge page of alignment before. */
static const struct mapping *mapping_before(const struct process *process,
					    const struct mapping *mapping)
{
	const struct mapping *found = process_mapping(process, mapping->start - 1), *next;
	if (found)
		return found;
	uint64_t from = mapping->start - MIN(mapping->start, 2 * MIB + 1);
	for (; (next = process_next_mapping(process, from)) && next->start < mapping->start;
	     from = next->end)
		found = next;
	return found;
}

struct unwound_frame unwinder_data_frame(const struct process *process, uint64_t address)
{
	const struct mapping *mapping = process_mapping(process, address), *first = NULL;
	/* The .bss is anonymous, and continues the file's last mapping. */
	if (mapping && !path_has_file(mapping->object->path))
		mapping = process_mapping(process, mapping->start - 1);
	if (!mapping || !path_has_file(mapping->object->path))
		return (struct unwound_frame){ 0 };

	const char *path = mapping->object->path;
	struct object *code = NULL; /* Only code's mappings are sure to have the build id. */
	for (int i = 0; i < OBJECT_MAPPING_LIMIT && mapping && !strcmp(mapping->object->path, path);
	     i++, mapping = mapping_before(process, mapping)) {
		first = mapping;
		if (mapping->prot & PROT_EXEC)
			code = mapping->object;
	}
	if (!code || first->offset)
		return (struct unwound_frame){ 0 };
	return (struct unwound_frame){ code, { address - first->start, FRAME_DATA } };
}
