/*
 * Finds rb_vm_exec(), one call of which runs each group of frames. From 3.3 a stripped build has no
 * symbol for it. It is then known as the caller of the function that has the instructions' code.
 */
#include "runtimes/generated_code.h"
#include "runtimes/ruby/ruby.h"

/* .eh_frame_hdr as linkers write it. A row starts with a function's offset from the header. */
#define TABLE_FORMAT 0x3b031b01
#define TABLE_HEADER_SIZE 12
#define TABLE_ROW_SIZE 8
#define TABLE_SIZE_LIMIT MIB

static uint64_t function_start(const struct ruby *ruby, size_t row)
{
	uint64_t at = TABLE_HEADER_SIZE + row * TABLE_ROW_SIZE;
	return ruby->functions_address + (int32_t)field_get(buf_bytes(&ruby->functions), at, 4);
}

/* All zeros if there is none. */
static struct chain_loop function_around(const struct ruby *ruby, uint64_t address)
{
	size_t rows = (ruby->functions.size - TABLE_HEADER_SIZE) / TABLE_ROW_SIZE;
	size_t low = 0, high = rows;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (function_start(ruby, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || low == rows)
		return (struct chain_loop){ 0 };
	uint64_t start = function_start(ruby, low - 1);
	return (struct chain_loop){ start, function_start(ruby, low) - start };
}

static void loop_find(struct chain *chain, const struct native_frame *frames, size_t count)
{
	const struct ruby *ruby = (const struct ruby *)chain;
	struct chain_loop core = { 0 };
	vec_for_each(&chain->rows, row)
		if (row->kind == CHAIN_ROW_HINT)
			core = function_around(ruby, row->address);
	for (size_t i = 1; i < count; i++)
		if (chain_loop_runs(&core, &frames[i - 1]) && frames[i].in_runtime)
			chain->loop = function_around(ruby, frames[i].ip);
}

void ruby_prepare_loop(struct runtime_process *process, struct ruby *ruby)
{
	struct chain *chain = &ruby->chain;
	chain->loop.start = runtime_symbol(process, "rb_vm_exec", &chain->loop.size);
	if (chain->loop.size)
		return;
	uint64_t size;
	ruby->functions_address = runtime_symbol(process, ".eh_frame_hdr", &size);
	if (size < TABLE_HEADER_SIZE || size > TABLE_SIZE_LIMIT ||
	    !buf_reserve(&ruby->functions, size) ||
	    !runtime_read_file(process, ruby->functions_address, ruby->functions.data, size))
		return;
	ruby->functions.size = size;
	if (field_get(buf_bytes(&ruby->functions), 0, 4) == TABLE_FORMAT)
		chain->find_loop = loop_find;
}
