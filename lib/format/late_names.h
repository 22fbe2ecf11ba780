/*
 * A JIT compiler may name its code only after that has run. Such names are stored at the end, in an
 * attachment for each perf map: a varint address and a sized name, again and again.
 */
#pragma once

#include "base/map.h"

static inline uint64_t late_names_key(const char *perf_map_path)
{
	uint64_t key = 0;
	while (*perf_map_path)
		key = hash_number(key + (unsigned char)*perf_map_path++);
	return key | 1;
}
