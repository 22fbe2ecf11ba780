/* The name and file of one of PHP's functions. */
#include "runtimes/php/php.h"

/* An anonymous class's name goes on after a NUL, with where it is defined. */
static bool string_read(const struct php_layout *layout, const struct chain_memory *memory,
			uint64_t field, struct buf *to)
{
	size_t start = to->size;
	uint64_t string = chain_read_word(memory, field);
	uint64_t length = chain_read_word(memory, string + layout->string_length);
	int32_t type = (int32_t)chain_read_u32(memory, string + layout->string_type);
	if ((type & layout->type_mask) != layout->type_string || length > CHAIN_TEXT_LIMIT ||
	    !chain_read_into(memory, string + layout->string_text, length, to))
		return false;
	to->size = start + strnlen((const char *)to->data + start, length);
	return true;
}

static bool name_read(const struct php_layout *layout, const struct chain_memory *memory,
		      uint64_t function, struct buf *name)
{
	uint64_t class = chain_read_word(memory, function + layout->function_class);
	if (!chain_read_word(memory, function + layout->function_name)) {
		buf_printf(name, "{main}");
		return true;
	}
	if (class) {
		if (!string_read(layout, memory, class + layout->class_name, name))
			return false;
		buf_printf(name, "::");
	}
	return string_read(layout, memory, function + layout->function_name, name);
}

bool php_describe(const void *language, const struct chain_memory *memory, uint64_t address,
		  struct chain_code *code)
{
	const struct php_layout *layout = language;
	/* Many closures have one key, and the copies may be of another than this one. */
	uint64_t function = chain_copy_address(memory, CHAIN_MARK_SIZE) ?: address;
	bool built_in = (uint8_t)chain_read_word(memory, function) == layout->type_built_in;
	code->position_is_line = true;
	code->size = INT32_MAX;
	return name_read(layout, memory, function, &code->name) &&
	       (built_in ||
		string_read(layout, memory, function + layout->function_file, &code->file));
}
