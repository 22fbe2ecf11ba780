/* The name, file and lines of one of Ruby's instruction sequences. */
#include "runtimes/generated_code.h"
#include "runtimes/ruby/ruby.h"

#define INSTRUCTION_LIMIT (1 << 22) /* In words. */

static int32_t type_of(const struct ruby_layout *layout, const struct chain_memory *memory,
		       uint64_t object)
{
	return (int32_t)chain_read_word(memory, object) & layout->type_mask;
}

static bool string_read(const struct ruby_layout *layout, const struct chain_memory *memory,
			uint64_t string, struct buf *to)
{
	uint64_t flags = chain_read_word(memory, string), text = string + layout->string_text;
	uint64_t length = chain_read_word(memory, string + layout->string_length);
	if (flags & layout->flag_text_apart)
		text = chain_read_word(memory, string + layout->string_pointer);
	else if (layout->short_length_mask)
		length = (flags & layout->short_length_mask) >>
			 __builtin_ctz(layout->short_length_mask);
	return type_of(layout, memory, string) == layout->type_string &&
	       length <= CHAIN_TEXT_LIMIT && chain_read_into(memory, text, length, to);
}

/* Appends "Cart#", or "Cart." for the class's own methods; nothing for a class with no name. */
static void owner_read(const struct ruby_layout *layout, const struct chain_memory *memory,
		       struct buf *to)
{
	uint64_t owner = chain_copy_address(memory, CHAIN_MARK_SIZE);
	bool singleton = type_of(layout, memory, owner) == layout->type_class &&
			 chain_read_word(memory, owner) & layout->flag_singleton;
	if (singleton)
		owner = chain_read_word(memory, owner + layout->class_attached);
	int32_t type = type_of(layout, memory, owner);
	size_t start = to->size;
	if ((type != layout->type_class && type != layout->type_module) ||
	    !string_read(layout, memory, chain_read_word(memory, owner + layout->class_path), to))
		return;
	if (to->size == start || to->data[start] == '#') /* As in "#<Class:0x7f...>::Inner". */
		to->size = start;
	else
		buf_put(to, singleton ? "." : "#", 1);
}

/* The label "block in total" becomes "block in Cart#total". */
static bool name_read(const struct ruby_layout *layout, const struct chain_memory *memory,
		      uint64_t body, struct buf *name)
{
	scoped(buf_deinit) struct buf label = { 0 };
	if (!string_read(layout, memory, chain_read_word(memory, body + layout->body_label),
			 &label))
		return false;
	const unsigned char *space = memrchr(label.data, ' ', label.size);
	size_t prefix = space ? (size_t)(space + 1 - label.data) : 0;
	buf_put(name, label.data, prefix);
	if (layout->class_path)
		owner_read(layout, memory, name);
	buf_put(name, label.data + prefix, label.size - prefix);
	return true;
}

static uint64_t index_size(uint32_t instructions)
{
	if (instructions <= INDEX_COUNTED)
		return howmany(instructions, INDEX_COUNTS_IN_WORD) * sizeof(uint64_t);
	uint64_t blocks = howmany(instructions - INDEX_COUNTED, 1U << INDEX_BLOCK_SHIFT);
	return INDEX_COUNTS_SIZE + blocks * INDEX_BLOCK_SIZE;
}

static bool starts_entry(struct bytes index, uint32_t instruction, uint32_t entries_before)
{
	if (instruction < INDEX_COUNTED) {
		uint64_t counts = field_get(index, instruction / INDEX_COUNTS_IN_WORD * 8UL, 8);
		return (counts >> instruction % INDEX_COUNTS_IN_WORD * 7 & 0x7f) > entries_before;
	}
	uint64_t block = (instruction - INDEX_COUNTED) >> INDEX_BLOCK_SHIFT;
	uint64_t bit = (instruction - INDEX_COUNTED) % (1U << INDEX_BLOCK_SHIFT);
	uint64_t bits = INDEX_COUNTS_SIZE + block * INDEX_BLOCK_SIZE + INDEX_BLOCK_HEADER_SIZE;
	return field_get(index, bits + bit / 8, 1) >> bit % 8 & 1;
}

/* Code whose table cannot be had whole gets no lines. */
static void lines_read(const struct ruby_layout *layout, const struct chain_memory *memory,
		       uint64_t body, uint32_t size, chain_lines *lines)
{
	uint64_t count = chain_read_u32(memory, body + layout->body_line_count);
	scoped(buf_deinit) struct buf entries = { 0 }, index = { 0 };
	if (!count || !chain_read_into(memory, chain_read_word(memory, body + layout->body_lines),
				       count * layout->line_size, &entries))
		return;
	if (count > 1 &&
	    !chain_read_into(memory, chain_read_word(memory, body + layout->body_line_index),
			     index_size(size), &index))
		return;
	for (uint32_t i = 0, entry = 0; i < size && entry < count; i++) {
		if (i && !starts_entry(buf_bytes(&index), i, entry))
			continue;
		uint64_t line =
			field_get(buf_bytes(&entries), (uint64_t)entry++ * layout->line_size, 4);
		/* A frame points past its instruction, unless it has yet to run one. */
		chain_lines_add(lines, i ? (i + 1) * sizeof(uint64_t) : 0, (int32_t)line);
	}
}

bool ruby_describe(const void *language, const struct chain_memory *memory, uint64_t body,
		   struct chain_code *code)
{
	const struct ruby_layout *layout = language;
	uint64_t path = chain_read_word(memory, body + layout->body_path);
	uint32_t size = chain_read_u32(memory, body + layout->body_size);
	if (type_of(layout, memory, path) == layout->type_array)
		path = chain_read_word(memory, path + layout->array_items);
	if (size > INSTRUCTION_LIMIT || !string_read(layout, memory, path, &code->file) ||
	    !name_read(layout, memory, body, &code->name))
		return false;
	lines_read(layout, memory, body, size, &code->lines);
	code->base = chain_read_word(memory, body + layout->body_instructions);
	code->size = (size + 1ULL) * sizeof(uint64_t);
	code->may_lack_position = true;
	return true;
}
