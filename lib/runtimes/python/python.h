/* CPython: what the files of this folder share. */
#pragma once

#include "runtimes/chain/chain.h"
#include "runtimes/python/layout.h"

/* Where a search stopped. While a dictionary keeps its table of keys, new ones go at the end. */
struct dict_bookmark {
	uint64_t keys, index;
};

struct python {
	struct chain chain;
	struct python_layout layout;
	uint64_t runtime;	      /* The address of `_PyRuntime`. */
	struct dict_bookmark asyncio; /* In sys.modules. */
};

/* walk.c */
void python_write_walk(const struct python_layout *layout, uint64_t runtime,
		       struct chain_program *program);

/* code.c. The first appends a `str` as UTF-8. The second's language is the layout. */
bool python_read_string(const struct python_layout *layout, const struct chain_memory *memory,
			uint64_t address, struct buf *to);
chain_describe_fn python_describe;

/* tasks.c */
void python_list_tasks(struct runtime_process *process, void *state, struct runtime_tasks *tasks);
