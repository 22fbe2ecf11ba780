#include "shared/mmap_family.h"

#include <string.h>

#include "base/util.h"
#include "syscall/table.h"
#include "wire/events.h"

int mmap_family_op(uint32_t nr)
{
	static const struct {
		const char *name;
		enum mmap_op op;
	} family[] = {
		{ "mmap", MMAP_OP_MMAP },	  { "mmap2", MMAP_OP_MMAP },
		{ "munmap", MMAP_OP_MUNMAP },	  { "mremap", MMAP_OP_MREMAP },
		{ "mprotect", MMAP_OP_MPROTECT }, { "pkey_mprotect", MMAP_OP_MPROTECT },
		{ "brk", MMAP_OP_BRK },
	};
	const struct syscall_info *info = syscall_info(nr);
	for (size_t i = 0; info && i < ARRAY_SIZE(family); i++)
		if (!strcmp(info->name, family[i].name))
			return (int)family[i].op;
	return -1;
}
