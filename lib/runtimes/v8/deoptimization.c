/*
 * Optimized code ends with exits, each of which calls the deoptimizer for one place in the source.
 * The "eager" ones follow checks that fail. Each call has a "lazy" one, to which V8 makes it return
 * if the code is given up meanwhile. The table of positions says nothing of exits, and before V8 14
 * Maglev writes no such table at all, so the places of its calls are had from their exits.
 */
#include "runtimes/v8/v8.h"

#define EXIT_SIZE 4
#define EXIT_ELEMENTS 3
#define EXIT_RETURN_ELEMENT 2 /* TurboFan's address for the call; Maglev puts the exit's there. */
#define SAFEPOINTS_SIZE_LIMIT MIB

/* Elements of the data, counted from the inlinings. */
enum {
	DATA_EXIT_START = 1,
	DATA_EAGER_COUNT,
	DATA_LAZY_COUNT,
	DATA_FIRST_EXIT,
};

/*
 * Relocations are written backwards, so those of the exits come first, and the last exit's before
 * all. Each exit has four: a value, with its highest byte first, a distance and a kind.
 */
struct exit_relocations {
	uint32_t index;
	uint8_t index_tag[2], reason[3];
	uint32_t inlining;
	uint8_t inlining_tag[2];
	uint32_t source;
	uint8_t source_tag[2];
} __attribute__((packed));

/* Of the table that follows Maglev's instructions. */
struct safepoints_header {
	uint32_t slot_count, count;
	uint32_t has_exits : 1, registers_size : 3, address_size : 3, index_size : 3;
	uint32_t tagged_count;
};

struct exits {
	uint64_t start, eager_count;
	VEC(struct js_place) places;
};

static uint64_t table_number(const struct v8 *v8, uint64_t index)
{
	return field_get(buf_bytes(&v8->table), index * WORD_SIZE, WORD_SIZE) >> 32;
}

static bool exits_read(struct v8 *v8, uint64_t data, const js_position_list *known,
		       struct exits *ret)
{
	if (!v8_array_read(v8, data, ARRAY_ELEMENTS_OFFSET, WORD_SIZE))
		return false;
	uint64_t base = v8->layout.version->index_inlinings, first = base + DATA_FIRST_EXIT;
	ret->start = table_number(v8, base + DATA_EXIT_START);
	ret->eager_count = table_number(v8, base + DATA_EAGER_COUNT);
	uint64_t count = ret->eager_count + table_number(v8, base + DATA_LAZY_COUNT);
	if ((first + count * EXIT_ELEMENTS) * WORD_SIZE != v8->table.size)
		return false;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t call = table_number(v8, first + i * EXIT_ELEMENTS + EXIT_RETURN_ELEMENT);
		if (!vec_push(&ret->places,
			      call < ret->start
				      ? js_place_among(known->items, known->count, call - 1)
				      : JS_UNKNOWN))
			return false;
	}
	return true;
}

static void exits_place(struct v8 *v8, const struct js_code *code, struct exits *exits)
{
	uint64_t offset = v8->layout.version->holder_relocations;
	if (!offset ||
	    !v8_array_read(v8, v8_field(v8, code->holder + 1, offset), ARRAY_ELEMENTS_OFFSET, 1))
		return;
	struct cursor cur = cursor_of(buf_bytes(&v8->table));
	for (size_t i = exits->places.count; i--;) {
		struct exit_relocations found;
		cursor_read(&cur, sizeof(found), &found);
		if (cur.failed || be32toh(found.index) != i)
			return;
		if (exits->places.items[i].inlining == PLACE_UNKNOWN)
			exits->places.items[i] =
				(struct js_place){ (int32_t)be32toh(found.source),
						   (int32_t)be32toh(found.inlining) };
	}
}

static uint64_t number_take(struct cursor *cur, size_t size)
{
	return field_get(cursor_take(cur, size), 0, size);
}

/* What lies between the calls counts as the outermost function's, as in V8's own profiles. */
static bool calls_add(struct v8 *v8, const struct js_code *code, const struct exits *exits,
		      js_position_list *to)
{
	struct runtime_process *process = v8->memory.process;
	struct safepoints_header header;
	uint64_t table = code->start + code->size, found = 0;
	if (!runtime_read(process, table, &header, sizeof(header)))
		return false;
	uint64_t size = 2 * header.address_size + header.index_size + 1 + header.registers_size;
	if (header.has_exits && !peek_bytes(process, table + sizeof(header), header.count * size,
					    SAFEPOINTS_SIZE_LIMIT, &v8->table))
		return false;
	for (struct cursor cur = cursor_of(buf_bytes(&v8->table));
	     header.has_exits && cursor_left(&cur);) {
		/* A call without an exit has 0 for these two, which count from 1. */
		uint64_t address = number_take(&cur, header.address_size);
		uint64_t index = number_take(&cur, header.index_size) - 1;
		uint64_t exit = number_take(&cur, header.address_size) - 1;
		cursor_take(&cur, 1 + (size_t)header.registers_size);
		if (index == UINT64_MAX)
			continue;
		if (index >= exits->places.count || exit != exits->start + index * EXIT_SIZE ||
		    !js_position_add(to, address - 1, exits->places.items[index]) ||
		    !js_position_add(to, address, JS_NOWHERE))
			return false;
		found++;
	}
	return found == exits->places.count - exits->eager_count;
}

/* A return address is looked up by the byte before it, and so is one that is an exit's start. */
static bool exits_add(const struct exits *exits, js_position_list *to)
{
	while (exits->places.count && to->count &&
	       to->items[to->count - 1].offset + 1 >= exits->start)
		to->count--;
	for (size_t i = 0; i < exits->places.count; i++) {
		bool is_lazy = i >= exits->eager_count;
		if (!js_position_add(to, exits->start + i * EXIT_SIZE - is_lazy,
				     exits->places.items[i]))
			return false;
	}
	return true;
}

bool js_positions_complete(struct v8 *v8, const struct js_code *code, uint64_t data,
			   js_position_list *to)
{
	struct exits exits = { 0 };
	bool whole = exits_read(v8, data, to, &exits);
	if (whole)
		exits_place(v8, code, &exits);
	whole = whole && (to->count || !exits.places.count || calls_add(v8, code, &exits, to)) &&
		exits_add(&exits, to);
	vec_deinit(&exits.places);
	return whole;
}
