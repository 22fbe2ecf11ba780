#include "runtimes/python/lines.h"

#include "base/cursor.h"

#define NO_LINE_310 (-128)

/* The kinds of entry from 3.11. Those below the first stay on their line. */
enum location_kind {
	LOCATION_ONE_LINE = 10, /* And the next two, which go one and two lines on. */
	LOCATION_NO_COLUMNS = 13,
	LOCATION_LONG,
	LOCATION_NONE,
};

/* Pairs: after so many bytes, the line changes by so much. */
static bool decode_39(struct cursor *cur, int64_t line, chain_lines *lines)
{
	for (uint64_t offset = python_offset_bias(9); cursor_left(cur) >= 2;) {
		offset += cursor_u8(cur);
		line += (int8_t)cursor_u8(cur);
		if (!chain_lines_add(lines, offset, line))
			return false;
	}
	return true;
}

/* Pairs: the next so many bytes are on a line that differs by so much. */
static bool decode_310(struct cursor *cur, int64_t line, chain_lines *lines)
{
	for (uint64_t offset = 0; cursor_left(cur) >= 2;) {
		uint8_t size = cursor_u8(cur);
		int8_t change = (int8_t)cursor_u8(cur);
		line += change == NO_LINE_310 ? 0 : change;
		if (size && !chain_lines_add(lines, offset / 2 + python_offset_bias(10),
					     change == NO_LINE_310 ? 0 : line))
			return false;
		offset += size;
	}
	return true;
}

/* Six bits a byte, the lowest first; the lowest of all is the sign. */
static int64_t read_change(struct cursor *cur)
{
	uint64_t number = 0;
	uint8_t byte = 0x40;
	for (unsigned shift = 0; shift < 36 && byte & 0x40; shift += 6) {
		byte = cursor_u8(cur);
		number |= (uint64_t)(byte & 0x3f) << shift;
	}
	return number & 1 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
}

/* Only an entry's first byte has the high bit, so the columns need no decoding. */
static bool decode_311(struct cursor *cur, int64_t line, chain_lines *lines)
{
	for (uint64_t offset = python_offset_bias(11); cursor_left(cur);) {
		uint8_t first = cursor_u8(cur), kind = first >> 3 & 15;
		if (!(first & 0x80))
			continue;
		if (kind == LOCATION_NO_COLUMNS || kind == LOCATION_LONG)
			line += read_change(cur);
		else if (kind >= LOCATION_ONE_LINE && kind != LOCATION_NONE)
			line += kind - LOCATION_ONE_LINE;
		if (!chain_lines_add(lines, offset, kind == LOCATION_NONE ? 0 : line))
			return false;
		offset += 2 * (uint64_t)((first & 7) + 1);
	}
	return true;
}

bool python_lines_decode(int minor, struct bytes table, int32_t first_line, chain_lines *ret)
{
	struct cursor cur = cursor_of(table);
	if (!chain_lines_add(ret, 0, first_line))
		return false;
	if (minor >= 11)
		return decode_311(&cur, first_line, ret);
	return minor == 10 ? decode_310(&cur, first_line, ret) : decode_39(&cur, first_line, ret);
}
