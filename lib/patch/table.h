/*
 * What a mapping of trampolines says about itself, so that any later recording can share its
 * patches or take them out. Only the sites' listeners ever change.
 */
#pragma once

#include "patch/function.h"
#include "wire/call_hook.h"

#define TRAMPOLINES_NAME "tracer-trampolines"
#define TABLE_OFFSET 128		  /* In the mapping, after its ELF headers. */
#define TABLE_MAGIC 0x3148435441505254ULL /* "TRPATCH1" */

/* The three arrays follow, in this order. Addresses are the process's. */
struct table_header {
	uint64_t magic, file_key;
	uint64_t hook;
	uint32_t function_count, window_count, site_count, padding;
};

struct table_function {
	uint64_t start;
	uint32_t first_window, window_count, first_site, site_count;
};

struct table_window {
	uint64_t address, trampoline;
	uint8_t original[PATCH_SIZE_LIMIT], patch[PATCH_SIZE_LIMIT];
	/* For each byte that starts a moved instruction but the first: its place in the trampoline.
	 */
	uint16_t moved_to[WINDOW_SIZE_LIMIT];
};

struct table {
	struct table_header *header;
	struct table_function *functions;
	struct table_window *windows;
	struct hook_site *sites;
};

static inline size_t table_size(const struct table_header *header)
{
	return sizeof(*header) + header->function_count * sizeof(struct table_function) +
	       header->window_count * sizeof(struct table_window) +
	       header->site_count * sizeof(struct hook_site);
}

static inline struct table table_at(struct table_header *header)
{
	struct table table = { header, (void *)(header + 1) };
	table.windows = (void *)(table.functions + header->function_count);
	table.sites = (void *)(table.windows + header->window_count);
	return table;
}
