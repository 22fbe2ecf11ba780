/* Every runtime's reader, on arbitrary memory. runtime_rig.h describes the input. */
#include <fnmatch.h>

#include "base/map.h"
#include "fuzz.h"
#include "runtime_rig.h"

#define TASKS_LIMIT_NS (100 * MSEC)
#define WINDOW_SIZE 16
#define CHANGE_LIMIT 16

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

struct entry {
	struct rig_record record;
	struct bytes bytes;
};

typedef VEC(struct entry) entries;

static struct world {
	entries symbols, blocks;
	struct map by_number; /* Each block's bytes. */
	bool mirrors;
} world;

static bool entry_next(struct cursor *input, struct entry *ret)
{
	cursor_read(input, sizeof(ret->record), &ret->record);
	ret->bytes = cursor_take(input, ret->record.size);
	return !input->failed;
}

static const unsigned char *block_at(uint64_t number)
{
	const unsigned char *block = map_get(&world.by_number, number);
	if (block || !world.mirrors || !world.blocks.count)
		return block;
	return world.blocks.items[number % world.blocks.count].bytes.data;
}

bool rig_read(uint64_t address, unsigned char *ret, size_t size)
{
	for (size_t done = 0, step; done < size; done += step) {
		const unsigned char *block = block_at((address + done) / RIG_BLOCK_SIZE);
		size_t skipped = (address + done) % RIG_BLOCK_SIZE;
		step = MIN(RIG_BLOCK_SIZE - skipped, size - done);
		if (!block)
			return false;
		memcpy(ret + done, block + skipped, step);
	}
	return true;
}

static void symbols_match(struct runtime_process *process, const char *glob, export_fn *fn,
			  void *arg)
{
	bool plain = !strpbrk(glob, "*?[(");
	vec_for_each(&world.symbols, symbol) {
		char name[256];
		bytes_to_string(symbol->bytes, name, sizeof(name));
		if (!(plain ? strcmp(glob, name) : fnmatch(glob, name, FNM_EXTMATCH)))
			fn(arg, name, symbol->record.address, symbol->record.length);
	}
}

static void block_add(struct entry entry)
{
	struct map_entry *slot =
		map_insert(&world.by_number, entry.record.address / RIG_BLOCK_SIZE);
	fuzz_require(slot && vec_push(&world.blocks, entry));
	slot->pointer = (void *)entry.bytes.data;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = { .data = data, .size = size };
	struct rig rig = { .host = { .symbols = symbols_match, .tasks_limit_ns = TASKS_LIMIT_NS } };
	unsigned id = cursor_u8(&input) % RUNTIME_COUNT;
	registry_for_each(runtimes, ops)
		if (ops->id == id)
			rig.ops = ops;
	if (!rig.ops)
		return 0;
	for (struct entry entry; entry_next(&input, &entry);) {
		entry.record.kind %= RIG_KIND_COUNT;
		if (entry.record.kind == RIG_MEMORY && entry.bytes.size == RIG_BLOCK_SIZE)
			block_add(entry);
		else if (entry.record.kind == RIG_SYMBOL)
			fuzz_require(vec_push(&world.symbols, entry));
		else if (entry.record.kind == RIG_MIRROR)
			world.mirrors = entry.record.address & 1;
		else
			rig_add(&rig, entry.record, entry.bytes);
	}
	size_t named = rig_run(&rig);
	/* Without libFuzzer, a test reads this to see that a seed reaches the reader. */
	if (!LLVMFuzzerMutate)
		fprintf(stderr, "%s: %zu named\n", runtime_name(id), named);
	vec_deinit(&world.symbols);
	vec_deinit(&world.blocks);
	map_deinit(&world.by_number);
	world.mirrors = false;
	return 0;
}

static size_t below(size_t limit, unsigned *seed)
{
	return (size_t)rand_r(seed) % limit;
}

static uint8_t *window_choose(const entries *all, unsigned *seed)
{
	/* The last are the thread's own, and the first only describe the layout. */
	size_t from_end = below(below(all->count, seed) + 1, seed);
	struct bytes bytes = all->items[all->count - 1 - from_end].bytes;
	return (uint8_t *)bytes.data + (below(bytes.size - WINDOW_SIZE + 1, seed) & ~(size_t)7);
}

/*
 * Changes bytes in place, since a shift would spoil every pointer, and in several places, since
 * most are never read. A word that is copied from elsewhere makes loops, and objects of the wrong
 * type.
 */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
	struct cursor input = { .data = data, .size = size };
	scoped_vec entries all = { 0 };
	cursor_u8(&input);
	for (struct entry entry; entry_next(&input, &entry);)
		if (entry.bytes.size >= WINDOW_SIZE && entry.record.kind != RIG_SYMBOL)
			fuzz_require(vec_push(&all, entry));
	if (!all.count || !below(100, &seed))
		return LLVMFuzzerMutate(data, size, capacity);
	for (size_t changes = 1 + below(CHANGE_LIMIT, &seed); changes--;) {
		uint8_t *window = window_choose(&all, &seed);
		size_t word = below(2, &seed) * sizeof(uint64_t);
		if (below(3, &seed))
			LLVMFuzzerMutate(window, WINDOW_SIZE, WINDOW_SIZE);
		else
			memmove(window + word, window_choose(&all, &seed), sizeof(uint64_t));
	}
	return size;
}
