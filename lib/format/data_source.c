#include "format/data_source.h"

#include <linux/perf_event.h>

static enum memory_level level_of_number(unsigned number)
{
	switch (number) {
	case PERF_MEM_LVLNUM_L1:
		return MEMORY_LEVEL_L1;
	case PERF_MEM_LVLNUM_LFB:
		return MEMORY_LEVEL_FILL_BUFFER;
	case PERF_MEM_LVLNUM_L2:
		return MEMORY_LEVEL_L2;
	case PERF_MEM_LVLNUM_L3:
		return MEMORY_LEVEL_L3;
	case PERF_MEM_LVLNUM_RAM:
		return MEMORY_LEVEL_RAM;
	case 0:
	case PERF_MEM_LVLNUM_NA:
		return MEMORY_LEVEL_UNKNOWN;
	default:
		return MEMORY_LEVEL_OTHER;
	}
}

static enum memory_level level_of(union perf_mem_data_src source)
{
	static const unsigned bits[MEMORY_LEVEL_COUNT] = {
		[MEMORY_LEVEL_L1] = PERF_MEM_LVL_L1,
		[MEMORY_LEVEL_FILL_BUFFER] = PERF_MEM_LVL_LFB,
		[MEMORY_LEVEL_L2] = PERF_MEM_LVL_L2,
		[MEMORY_LEVEL_L3] = PERF_MEM_LVL_L3,
		[MEMORY_LEVEL_RAM] = PERF_MEM_LVL_LOC_RAM,
		[MEMORY_LEVEL_REMOTE] = PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 |
					PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2,
		[MEMORY_LEVEL_OTHER] = PERF_MEM_LVL_IO | PERF_MEM_LVL_UNC,
	};
	/* A miss names a level that did not have the data, and not the one that did. */
	if (source.mem_lvl & PERF_MEM_LVL_MISS)
		return MEMORY_LEVEL_UNKNOWN;
	if (source.mem_remote)
		return MEMORY_LEVEL_REMOTE;
	for (unsigned level = MEMORY_LEVEL_L1; level < MEMORY_LEVEL_COUNT; level++)
		if (source.mem_lvl & bits[level])
			return level;
	return level_of_number(source.mem_lvl_num);
}

void access_set_data_source(struct event_access *access, __u64 data_src)
{
	union perf_mem_data_src source = { .val = data_src };
	access->flags = 0;
	if (access->addr && (source.mem_op & PERF_MEM_OP_LOAD))
		access->flags |= MEMORY_READ;
	if (access->addr && (source.mem_op & PERF_MEM_OP_STORE))
		access->flags |= MEMORY_WRITE;
	if (source.mem_snoop & PERF_MEM_SNOOP_HITM)
		access->flags |= MEMORY_CONTENDED;
	access->level = level_of(source);
}
