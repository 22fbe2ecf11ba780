/* Finds the generated code that holds an address, and the functions that are inlined in it. */
#include "jit_registers.h"
#include "runtimes/v8/v8.h"

#define HOLDER_ALIGNMENT 16
#define HOLDER_CODE_OFFSET 8
#define SEARCH_STEP (4 * KIB)
#define SEARCH_LIMIT (2 * MIB)
#define USER_ADDRESS_LIMIT (1ULL << 56)
#define KIND_MASK 15
#define WRAPPED_OFFSET 8
#define INLINING_LIMIT 4096

/* The start of a Code. */
struct header {
	uint64_t words[CODE_HEADER_SIZE / WORD_SIZE];
};

/* As V8 has it. */
struct raw_inlining {
	uint64_t call;
	int32_t literal; /* -1 for the outermost function. */
};

static uint64_t header_field(const struct header *header, uint32_t offset, size_t size)
{
	return field_get((struct bytes){ (const void *)header, sizeof(*header) }, offset, size);
}

/* False if no object with instructions is at `holder`. */
static bool header_read(struct v8 *v8, uint64_t holder, struct header *ret)
{
	struct runtime_process *process = v8->memory.process;
	if (!runtime_read(process, holder, ret, sizeof(*ret)) ||
	    ret->words[0] != v8->instructions_map)
		return false;
	uint64_t code = header_field(ret, HOLDER_CODE_OFFSET, WORD_SIZE);
	return !v8->layout.version->code_start ||
	       runtime_read(process, OBJECT_ADDRESS(code), ret, sizeof(*ret));
}

static uint64_t header_identity(const struct v8_version *version, const struct header *header)
{
	return chain_mix(chain_mix(header_field(header, version->code_size, sizeof(uint32_t)),
				   header_field(header, version->code_table, WORD_SIZE)),
			 header_field(header, version->code_data, WORD_SIZE));
}

static bool header_is_unchanged(struct v8 *v8, const struct js_code *code)
{
	struct header header;
	return header_read(v8, code->holder, &header) &&
	       header_identity(v8->layout.version, &header) == code->identity;
}

/* The nearest object with instructions that starts at or below the address, or 0. */
static uint64_t holder_search(struct v8 *v8, uint64_t address)
{
	uint64_t words[SEARCH_STEP / WORD_SIZE];
	for (uint64_t page = address & -SEARCH_STEP; address - page < SEARCH_LIMIT && page;
	     page -= SEARCH_STEP) {
		if (!runtime_read(v8->memory.process, page, words, sizeof(words)))
			break;
		for (uint64_t at = MIN(address, page + SEARCH_STEP - 1) & -HOLDER_ALIGNMENT;
		     at >= page; at -= HOLDER_ALIGNMENT) {
			uint64_t map = words[(at - page) / WORD_SIZE];
			if (!v8->instructions_map && IS_OBJECT(map) && map < USER_ADDRESS_LIMIT &&
			    v8_type(v8, at + 1) == v8->layout.type_instructions &&
			    map_find(&v8->types, map))
				v8->instructions_map = map;
			if (map && map == v8->instructions_map)
				return at;
		}
	}
	return 0;
}

static struct js_function *literal_function(struct v8 *v8, uint64_t literal)
{
	if (v8_type(v8, literal) != v8->layout.type_shared)
		literal = v8_field(v8, literal, WRAPPED_OFFSET);
	return js_function_find(v8, OBJECT_ADDRESS(literal) + 1, 0);
}

static bool inlinings_read(struct v8 *v8, uint64_t data, struct js_code *code)
{
	const struct v8_version *version = v8->layout.version;
	if (!v8_array_read(v8, v8_element(v8, data, version->index_inlinings),
			   ARRAY_ELEMENTS_OFFSET, 1))
		return false;
	scoped(buf_deinit) struct buf table = v8->table;
	v8->table = (struct buf){ 0 };
	const struct raw_inlining *raw = (const void *)table.data;
	size_t count = table.size / sizeof(*raw);
	if (count > INLINING_LIMIT ||
	    !(code->inlinings = pool_allocate(&v8->pool, count * sizeof(*code->inlinings) + 1)))
		return false;
	uint64_t literals = v8_element(v8, data, version->index_literals);
	for (size_t i = 0; i < count; i++) {
		struct js_function *function =
			raw[i].literal < 0
				? code->function
				: literal_function(
					  v8, v8_element(v8, literals, (uint32_t)raw[i].literal));
		code->inlinings[i] = (struct js_inlining){ function, js_place_unpack(raw[i].call) };
		code->incomplete |= !function;
	}
	code->inlining_count = count;
	return true;
}

/* All is read at once, so that later stacks need neither the code nor the process. */
static void code_describe(struct v8 *v8, const struct header *header, struct js_code *code)
{
	const struct v8_version *version = v8->layout.version;
	uint64_t data = header_field(header, version->code_data, WORD_SIZE);
	uint64_t table = header_field(header, version->code_table, WORD_SIZE);
	scoped_vec js_position_list list = { 0 };
	size_t reads = v8->reads.size;
	bool whole;
	if (code->kind == CODE_BASELINE) {
		code->bytecode = v8_bytecode_in(v8, data);
		whole = js_positions_read_baseline(v8, table, code->bytecode, &list);
	} else {
		code->function = literal_function(v8, v8_element(v8, data, version->index_shared));
		whole = code->function && inlinings_read(v8, data, code) &&
			js_positions_read(v8, table, &list) &&
			js_positions_complete(v8, code, data, &list);
	}
	if (!v8_reads_hold(v8, reads) || !header_is_unchanged(v8, code)) {
		whole = false;
		code->function = NULL;
		code->bytecode = code->inlining_count = 0;
	}
	code->positions = whole ? js_positions_keep(v8, &list) : NULL;
	code->incomplete |= !code->positions;
}

static struct js_code *code_read(struct v8 *v8, uint64_t address)
{
	const struct v8_layout *layout = &v8->layout;
	const struct v8_version *version = layout->version;
	struct header header;
	uint64_t now = now_ns(), holder = holder_search(v8, address);
	if (!holder || !header_read(v8, holder, &header))
		return NULL;
	uint64_t kind = header_field(&header, version->code_flags, 1) & KIND_MASK;
	struct js_code found = {
		.holder = holder,
		.start = version->code_start ? header_field(&header, version->code_start, WORD_SIZE)
					     : holder + V8_CODE_HEADER_SIZE,
		.size = header_field(&header, version->code_size, sizeof(uint32_t)),
		.identity = header_identity(version, &header),
		.seen = now,
		.present = now,
		.kind = kind < layout->kind_baseline	? CODE_STUB
			: kind == layout->kind_baseline ? CODE_BASELINE
							: CODE_OPTIMIZED,
	};
	/* A holder that is dead may point to the Code of another. */
	if (found.start - holder > V8_CODE_HEADER_SIZE || address - found.start >= found.size)
		return NULL;
	if (found.kind != CODE_STUB)
		code_describe(v8, &header, &found);
	struct js_code *code = pool_allocate(&v8->pool, sizeof(*code));
	if (code)
		*code = found;
	return code;
}

/* The index of the first that ends after the address. */
static size_t codes_search(const struct v8 *v8, uint64_t address)
{
	size_t low = 0, high = v8->codes.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (v8->codes.items[middle]->start + v8->codes.items[middle]->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* It takes the place of those that it overlaps. */
static void codes_insert(struct v8 *v8, struct js_code *code)
{
	size_t first = codes_search(v8, code->start), end = first, count = v8->codes.count;
	while (end < count && v8->codes.items[end]->start < code->start + code->size)
		end++;
	if (!vec_reserve(&v8->codes, count + 1))
		return;
	struct js_code **items = v8->codes.items;
	memmove(items + first + 1, items + end, (count - end) * sizeof(struct js_code *));
	items[first] = code;
	v8->codes.count = count + 1 - (end - first);
}

static bool code_still_holds(struct v8 *v8, struct js_code *code)
{
	if (v8->time <= code->seen)
		return true;
	code->seen = now_ns();
	if (code->incomplete || !header_is_unchanged(v8, code))
		return false;
	code->present = code->seen;
	return true;
}

/* It was there before, and either afterwards too or with no collection since. */
bool js_code_is_certain(const struct v8 *v8, const struct js_code *code)
{
	return code->confirmed && (v8->time <= code->present || code->confirmed > v8->collected);
}

/*
 * Code that has gone since it was last seen, or whose process has, is given as long as no other is
 * there. The caller knows the frame's function, and can tell whether it fits.
 */
struct js_code *js_code_find(struct v8 *v8, uint64_t address)
{
	size_t index = codes_search(v8, address);
	struct js_code *old = index < v8->codes.count && v8->codes.items[index]->start <= address
				      ? v8->codes.items[index]
				      : NULL;
	if (old && code_still_holds(v8, old))
		return old;
	const struct map_entry *searched = old ? NULL : map_find(&v8->misses, address);
	if (searched && v8->time <= searched->value)
		return NULL;
	uint64_t now = now_ns();
	struct js_code *code = code_read(v8, address);
	/* V8 may drop the data of code that it has given up. */
	if (code && old && code->incomplete && !old->incomplete && code->holder == old->holder &&
	    code->size == old->size) {
		old->identity = code->identity;
		return old;
	}
	if (code)
		codes_insert(v8, code);
	struct map_entry *miss = code || old ? NULL : map_insert(&v8->misses, address);
	if (miss)
		miss->value = now;
	return code ?: old;
}
