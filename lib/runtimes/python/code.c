/* Reads strings and code objects. */
#include "base/cursor.h"
#include "base/util.h"
#include "runtimes/generated_code.h"
#include "runtimes/python/lines.h"
#include "runtimes/python/python.h"

#define BYTECODE_LIMIT (1 << 28)

static void put_character(struct buf *to, uint32_t point)
{
	/* Python keeps a path's bytes that are not UTF-8 as these surrogates. */
	if (point >= 0xdc80 && point <= 0xdcff)
		buf_put(to, &(uint8_t){ (uint8_t)point }, 1);
	else
		utf8_put(to, point);
}

bool python_read_string(const struct python_layout *layout, const struct chain_memory *memory,
			uint64_t address, struct buf *to)
{
	uint64_t length = chain_read_word(memory, address + layout->string_length);
	uint32_t state = chain_read_u32(memory, address + layout->string_state);
	unsigned width = state >> layout->string_kind_bit & 7;
	if (length > CHAIN_TEXT_LIMIT || (width != 1 && width != 2 && width != 4))
		return false;
	uint64_t data = address + layout->string_data;
	if (!(state >> layout->string_compact_bit & 1))
		data = chain_read_word(memory, data);
	else if (state >> layout->string_ascii_bit & 1)
		data = address + layout->string_ascii_data;
	scoped(buf_deinit) struct buf units = { 0 };
	if (!chain_read_into(memory, data, length * width, &units))
		return false;
	for (struct cursor cur = cursor_of(buf_bytes(&units)); cursor_left(&cur);) {
		uint32_t point = 0;
		cursor_read(&cur, width, &point);
		if (!point || point > 0x10ffff)
			return false;
		put_character(to, point);
	}
	return true;
}

static void read_lines(const struct python_layout *layout, const struct chain_memory *memory,
		       uint64_t address, struct chain_code *code)
{
	uint64_t table = chain_read_word(memory, address + layout->code_lines), size;
	int32_t first_line = (int32_t)chain_read_u32(memory, address + layout->code_first_line);
	scoped(buf_deinit) struct buf bytes = { 0 };
	if (!chain_read(memory, table + layout->object_size, &size, sizeof(size)) ||
	    !chain_read_into(memory, table + layout->bytes_data, size, &bytes) ||
	    !python_lines_decode(layout->minor, buf_bytes(&bytes), first_line, &code->lines))
		code->lines.count = 0;
}

bool python_describe(const void *language, const struct chain_memory *memory, uint64_t address,
		     struct chain_code *code)
{
	const struct python_layout *layout = language;
	uint64_t name = chain_read_word(memory, address + layout->code_name);
	uint64_t file = chain_read_word(memory, address + layout->code_file);
	if (!python_read_string(layout, memory, name, &code->name) ||
	    !python_read_string(layout, memory, file, &code->file))
		return false;
	read_lines(layout, memory, address, code);
	code->size = BYTECODE_LIMIT;
	if (layout->minor < 11)
		return true;
	/* From 3.11 the instructions follow the object, and a frame points into them. */
	uint64_t bias = python_offset_bias(layout->minor);
	uint64_t count = chain_read_word(memory, address + layout->object_size);
	uint64_t first_traceable = chain_read_u32(memory, address + layout->code_first_traceable);
	code->base = (layout->code_copies ? 0 : address + layout->code_size) - bias;
	code->size = 2 * count + bias;
	code->first_shown = 2 * first_traceable + bias;
	return count < BYTECODE_LIMIT;
}
