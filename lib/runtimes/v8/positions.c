/* The tables that say which part of the source each part of some code comes from. */
#include "runtimes/v8/v8.h"

#define POSITION_LIMIT (1 << 20)
#define PREFIX_COUNT 4 /* These first bytecodes widen the next one's operands: twice, or 4 times. \
			*/
#define EXIT_SIZE 4    /* A call of the deoptimizer. */

/* In the data for deoptimization, counted from the inlinings. Each exit then has three elements. */
enum {
	DATA_EXIT_START = 1,
	DATA_EAGER_COUNT,
	DATA_LAZY_COUNT,
	DATA_FIRST_EXIT,
};
#define EXIT_ELEMENTS 3
#define EXIT_RETURN_ELEMENT 2

static const struct js_place nowhere = { -1, NOT_INLINED }, unknown = { -1, PLACE_UNKNOWN };

/* From the lowest bit up: 1 that is set in V8's own code, 30 of source and 16 of inlining. */
struct js_place js_place_unpack(uint64_t packed)
{
	return (struct js_place){ packed & 1 ? -1 : (int32_t)(packed >> 1 & 0x3fffffff) - 1,
				  (int32_t)(packed >> 31 & 0xffff) - 1 };
}

static bool position_add(js_position_list *to, uint64_t offset, struct js_place place)
{
	return to->count < POSITION_LIMIT &&
	       vec_push(to, (struct js_position){ (uint32_t)offset, place });
}

/* Pairs of changes: of the offset, which starts at -1 for a function's entry, and of the place. */
bool js_positions_read(struct v8 *v8, uint64_t table, js_position_list *to)
{
	if (!v8_array_read(v8, table, ARRAY_ELEMENTS_OFFSET, 1))
		return false;
	struct cursor cur = cursor_of(buf_bytes(&v8->table));
	for (uint64_t after = 0, packed = 0; cursor_left(&cur) && !cur.failed;) {
		after += cursor_varint(&cur) >> v8->layout.version->position_flag_bits;
		packed += (uint64_t)zigzag_decode(cursor_varint(&cur));
		if (!(packed & 1) && !position_add(to, after - !!after, js_place_unpack(packed)))
			return false;
	}
	return !cur.failed;
}

/* The table has the size of the machine code of the prologue, and then of each bytecode. */
bool js_positions_read_baseline(struct v8 *v8, uint64_t table, uint64_t bytecode,
				js_position_list *to)
{
	const struct v8_layout *layout = &v8->layout;
	if (!v8_array_read(v8, bytecode, layout->bytecode_start, 1))
		return false;
	scoped(buf_deinit) struct buf code = v8->table;
	v8->table = (struct buf){ 0 };
	if (!v8_array_read(v8, table, ARRAY_ELEMENTS_OFFSET, 1))
		return false;
	struct cursor sizes = cursor_of(buf_bytes(&v8->table));
	uint64_t start = cursor_varint(&sizes);
	if (!layout->has_bytecode_sizes)
		return position_add(to, start, unknown);
	size_t offset = 0;
	for (; offset < code.size && !sizes.failed; start += cursor_varint(&sizes)) {
		if (!position_add(to, start, (struct js_place){ (int32_t)offset, NOT_INLINED }))
			return false;
		uint8_t first = code.data[offset];
		bool prefixed = first < PREFIX_COUNT && offset + 1 < code.size;
		offset += prefixed;
		offset += layout->bytecode_sizes[prefixed ? 1 + first % 2 : 0][code.data[offset]];
	}
	return offset == code.size && !sizes.failed && !cursor_left(&sizes);
}

static struct js_place place_among(const struct js_position *items, size_t count, uint64_t offset)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (items[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? items[low - 1].place : nowhere;
}

static uint64_t table_number(const struct v8 *v8, uint64_t index)
{
	return field_get(buf_bytes(&v8->table), index * WORD_SIZE, WORD_SIZE) >> 32;
}

/*
 * When V8 gives up code that is on the stack, it makes each of its calls return to a "lazy" exit.
 * TurboFan notes the address that each exit replaces; Maglev does not.
 */
bool js_positions_add_exits(struct v8 *v8, uint64_t data, js_position_list *to)
{
	if (!v8_array_read(v8, data, ARRAY_ELEMENTS_OFFSET, WORD_SIZE))
		return false;
	uint64_t base = v8->layout.version->index_inlinings, first = base + DATA_FIRST_EXIT;
	uint64_t start = table_number(v8, base + DATA_EXIT_START);
	uint64_t eager = table_number(v8, base + DATA_EAGER_COUNT);
	uint64_t count = eager + table_number(v8, base + DATA_LAZY_COUNT);
	if ((first + count * EXIT_ELEMENTS) * WORD_SIZE != v8->table.size)
		return false;
	while (count && to->count && to->items[to->count - 1].offset >= start)
		to->count--;
	size_t own = to->count;
	if (eager && !position_add(to, start, unknown))
		return false;
	/* A return address is looked up by the byte before it. */
	for (uint64_t i = eager; i < count; i++) {
		uint64_t replaced =
			table_number(v8, first + i * EXIT_ELEMENTS + EXIT_RETURN_ELEMENT);
		if (!position_add(to, start + i * EXIT_SIZE - 1,
				  replaced < start ? place_among(to->items, own, replaced - 1)
						   : unknown))
			return false;
	}
	return true;
}

const struct js_positions *js_positions_keep(struct v8 *v8, const js_position_list *list)
{
	struct js_positions *kept =
		pool_allocate(&v8->pool, sizeof(*kept) + list->count * sizeof(*kept->items));
	for (size_t i = 0; kept && i < list->count; i++)
		kept->items[kept->count++] = list->items[i];
	return kept;
}

struct js_place js_place_at(const struct js_positions *positions, uint64_t offset)
{
	return positions ? place_among(positions->items, positions->count, offset) : unknown;
}
