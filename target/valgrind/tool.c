// SPDX-License-Identifier: GPL-2.0-or-later
/* The state, and the services that every other file uses. */
#include "tool.h"

#include <pub_tool_clientstate.h>

struct tool tool;

HChar *tool_path(void)
{
	static HChar path[VKI_PATH_MAX];
	if (!*path)
		raw_syscall(__NR_readlink, (long)"/proc/self/exe", (long)path, sizeof(path) - 1, 0);
	return path;
}

void option_pass_on(const HChar *name, Long value)
{
	HChar *option = VG_(malloc)("tracer.option", VG_(strlen)(name) + 24);
	VG_(sprintf)(option, "%s=%lld", name, value);
	for (Word i = 0; i < VG_(sizeXA)(VG_(args_for_valgrind)); i++) {
		HChar **old = VG_(indexXA)(VG_(args_for_valgrind), i);
		if (!VG_(strncmp)(*old, option, VG_(strlen)(name) + 1)) {
			*old = option;
			return;
		}
	}
	VG_(addToXA)(VG_(args_for_valgrind), &option);
}

void event_send(unsigned kind, void *fields, size_t size, __u64 *const texts[2],
		const struct bytes bytes[2])
{
	struct record inner = { .kind = (uint16_t)kind };
	struct bytes parts[4] = { { (UChar *)&inner, sizeof(inner) }, { fields, size } };
	size += sizeof(inner);
	for (unsigned i = 0; texts && i < 2 && texts[i]; i++) {
		*texts[i] = RECORD_SPAN(size, bytes[i].size);
		parts[2 + i] = bytes[i];
		size += bytes[i].size;
	}
	inner.size = (uint32_t)size;
	packer_send(&tool.packer, RAW_INSN_EVENT, parts, 4);
}
