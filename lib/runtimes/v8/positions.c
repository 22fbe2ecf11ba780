/* The tables that say which part of the source each part of some code comes from. */
#include "runtimes/v8/v8.h"

#define POSITION_LIMIT (1 << 20)
#define PREFIX_COUNT                                                                 \
	4 /* These first bytecodes widen the next one's operands: twice, or 4 times. \
	   */

/* From the lowest bit up: 1 that is set in V8's own code, 30 of source and 16 of inlining. */
struct js_place js_place_unpack(uint64_t packed)
{
	return (struct js_place){ packed & 1 ? -1 : (int32_t)(packed >> 1 & 0x3fffffff) - 1,
				  (int32_t)(packed >> 31 & 0xffff) - 1 };
}

bool js_position_add(js_position_list *to, uint64_t offset, struct js_place place)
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
		if (!(packed & 1) && !js_position_add(to, after - !!after, js_place_unpack(packed)))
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
		return js_position_add(to, start, JS_UNKNOWN);
	size_t offset = 0;
	for (; offset < code.size && !sizes.failed; start += cursor_varint(&sizes)) {
		if (!js_position_add(to, start, (struct js_place){ (int32_t)offset, NOT_INLINED }))
			return false;
		uint8_t first = code.data[offset];
		bool prefixed = first < PREFIX_COUNT && offset + 1 < code.size;
		offset += prefixed;
		offset += layout->bytecode_sizes[prefixed ? 1 + first % 2 : 0][code.data[offset]];
	}
	return offset == code.size && !sizes.failed && !cursor_left(&sizes);
}

struct js_place js_place_among(const struct js_position *items, size_t count, uint64_t offset)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (items[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? items[low - 1].place : JS_NOWHERE;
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
	return positions ? js_place_among(positions->items, positions->count, offset) : JS_UNKNOWN;
}
