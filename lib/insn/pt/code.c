#include "insn/pt/code.h"

#include "base/cursor.h"
#include "base/util.h"
#include "insn/pt/search.h"

struct tracer_error *pt_code_parse(struct bytes attachment, struct pt_code *ret)
{
	struct cursor cur = cursor_of(attachment);
	for (uint64_t left = cursor_varint(&cur); left && !cur.failed; left--) {
		struct code_range range = { .offset = cursor_varint(&cur) };
		range.address = cursor_varint(&cur);
		range.code = cursor_sized(&cur);
		if (!vec_push(&ret->ranges, range))
			return tracer_error_nomem();
	}
	struct code_symbol symbol = { 0 };
	for (uint64_t left = cursor_varint(&cur); left && !cur.failed; left--) {
		symbol.offset += cursor_varint(&cur);
		symbol.size = cursor_varint(&cur);
		symbol.name = cursor_sized(&cur);
		if (!vec_push(&ret->symbols, symbol))
			return tracer_error_nomem();
	}
	if (!cur.failed)
		return NULL;
	pt_code_deinit(ret);
	return tracer_error_create(-EBADMSG, "stored code is damaged at %zu", cur.pos);
}

void pt_code_deinit(struct pt_code *code)
{
	vec_deinit(&code->ranges);
	vec_deinit(&code->symbols);
}

struct bytes pt_code_at(const struct pt_code *code, uint64_t offset)
{
	if (!code->ranges.count)
		return bytes_of_string("");
	const struct code_range *range = item_at(&code->ranges, offset, offset);
	struct cursor cur = cursor_of(range->code);
	cursor_take(&cur, offset - range->offset);
	return cursor_take(&cur, cur.failed ? 0 : cursor_left(&cur));
}

uint64_t pt_code_address(const struct pt_code *code, uint64_t offset)
{
	if (!code->ranges.count)
		return offset;
	const struct code_range *range = item_at(&code->ranges, offset, offset);
	return range->address + (offset - range->offset);
}

const struct code_symbol *pt_code_symbol(const struct pt_code *code, uint64_t offset)
{
	if (!code->symbols.count)
		return NULL;
	const struct code_symbol *symbol = item_at(&code->symbols, offset, offset);
	return offset - symbol->offset < symbol->size ? symbol : NULL;
}
