#include "insn/exact/shape.h"

#include "base/cursor.h"

bool shape_parse(uint64_t ip, struct bytes field, struct shape *ret)
{
	struct cursor cur = cursor_of(field);
	shape_clear(ret);
	do {
		struct bytes code = cursor_sized(&cur);
		if (!shape_add_insn(ret, ip, code))
			return false;
		ip += code.size;
		for (uint64_t slot; (slot = cursor_varint(&cur));)
			if (!shape_add_slot(ret, slot >> SLOT_SIZE_SHIFT,
					    slot & (SLOT_WRITE | SLOT_NO_VALUE)))
				return false;
	} while (cursor_left(&cur));
	return !cur.failed;
}
