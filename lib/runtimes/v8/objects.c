/* Reads V8's strings and arrays. */
#include "runtimes/v8/v8.h"

#define TABLE_SIZE_LIMIT (16 * MIB)
#define OWN_TYPE_LIMIT 512 /* Maps of the types below this are read-only, and never move. */
#define STRING_PIECE_LIMIT 256

struct field {
	uint64_t address, value;
};

bool v8_field_read(struct v8 *v8, uint64_t object, uint64_t offset, uint64_t *ret)
{
	struct field field = { OBJECT_ADDRESS(object) + offset };
	if (!IS_OBJECT(object) ||
	    !chain_read(&v8->memory, field.address, &field.value, sizeof(field.value)))
		return false;
	buf_put(&v8->reads, &field, sizeof(field));
	*ret = field.value;
	return true;
}

uint64_t v8_field(struct v8 *v8, uint64_t object, uint64_t offset)
{
	uint64_t value;
	return v8_field_read(v8, object, offset, &value) ? value : 0;
}

/* Last first: a pointer that is unchanged vouches for what was read through it before. */
bool v8_reads_hold(struct v8 *v8, size_t since)
{
	bool hold = !v8->reads.failed;
	for (size_t end = v8->reads.size; hold && end > since; end -= sizeof(struct field)) {
		struct field field;
		memcpy(&field, v8->reads.data + end - sizeof(field), sizeof(field));
		hold = chain_read_word(&v8->memory, field.address) == field.value;
	}
	v8->reads.size = since;
	return hold;
}

uint16_t v8_type(struct v8 *v8, uint64_t object)
{
	uint64_t map = v8_field(v8, object, 0), words[2];
	if (!IS_OBJECT(map))
		return NO_TYPE;
	const struct map_entry *known = map_find(&v8->types, map);
	if (known)
		return (uint16_t)known->value;
	if (!chain_read(&v8->memory, OBJECT_ADDRESS(map), words, sizeof(words)) ||
	    !IS_OBJECT(words[0]))
		return NO_TYPE;
	uint16_t type = (uint16_t)field_get((struct bytes){ (void *)words, sizeof(words) },
					    v8->layout.map_type, sizeof(type));
	if (type >= OWN_TYPE_LIMIT || v8->types.count >= OWN_TYPE_LIMIT)
		return type;
	if (!v8->meta_map && v8_field(v8, words[0], 0) == words[0])
		v8->meta_map = words[0];
	struct map_entry *entry = words[0] == v8->meta_map ? map_insert(&v8->types, map) : NULL;
	if (entry)
		entry->value = type;
	return type;
}

static bool characters_read(struct v8 *v8, uint64_t address, size_t count, bool one_byte)
{
	struct buf *to = &v8->table;
	if (!buf_reserve(to, 2 * count + 2))
		return false;
	unsigned char *out = to->data + to->size, *narrow = out + count;
	if (!chain_read(&v8->memory, address, one_byte ? narrow : out, count << !one_byte))
		return false;
	for (size_t i = 0; one_byte && i < count; i++)
		memcpy(out + 2 * i, &(uint16_t){ narrow[i] }, sizeof(uint16_t));
	to->size += 2 * count;
	return true;
}

uint32_t v8_string_length(struct v8 *v8, uint64_t string)
{
	return IS_OBJECT(string)
		       ? chain_read_u32(&v8->memory, OBJECT_ADDRESS(string) + STRING_LENGTH_OFFSET)
		       : 0;
}

static bool part_read(struct v8 *v8, uint64_t string, size_t from, size_t count, unsigned *pieces)
{
	uint16_t type = v8_type(v8, string);
	if (type >= STRING_TYPE_LIMIT || ++*pieces > STRING_PIECE_LIMIT ||
	    from + count > v8_string_length(v8, string))
		return false;
	bool one_byte = type & STRING_ONE_BYTE;
	if ((type & STRING_SHAPE) == STRING_FLAT)
		return characters_read(
			v8, OBJECT_ADDRESS(string) + STRING_FIRST_OFFSET + (from << !one_byte),
			count, one_byte);
	uint64_t first = v8_field(v8, string, STRING_FIRST_OFFSET);
	uint64_t second = v8_field(v8, string, STRING_SECOND_OFFSET);
	switch (type & STRING_SHAPE) {
	case STRING_EXTERNAL:
		return !(type & STRING_UNCACHED) &&
		       characters_read(v8, second + (from << !one_byte), count, one_byte);
	case STRING_SLICE:
		return part_read(v8, first, from + (uint32_t)SMALL_INTEGER(second), count, pieces);
	case STRING_FORWARD:
		return part_read(v8, first, from, count, pieces);
	case STRING_JOINED: {
		size_t length = v8_string_length(v8, first),
		       taken = MIN(count, length - MIN(from, length));
		return (!taken || part_read(v8, first, from, taken, pieces)) &&
		       (taken == count ||
			part_read(v8, second, from + taken - length, count - taken, pieces));
	}
	default:
		return false;
	}
}

bool v8_string_read(struct v8 *v8, uint64_t string, size_t from, size_t count)
{
	unsigned pieces = 0;
	v8->table.size = 0;
	v8->table.failed = false;
	return part_read(v8, string, from, count, &pieces);
}

uint32_t v8_array_length(struct v8 *v8, uint64_t array)
{
	return (uint32_t)SMALL_INTEGER(v8_field(v8, array, ARRAY_LENGTH_OFFSET));
}

bool v8_array_read(struct v8 *v8, uint64_t array, uint64_t offset, size_t element_size)
{
	size_t size = v8_array_length(v8, array) * element_size;
	v8->table.size = 0;
	v8->table.failed = false;
	if (!IS_OBJECT(v8_field(v8, array, 0)) || size > TABLE_SIZE_LIMIT ||
	    !buf_reserve(&v8->table, size + 1) ||
	    !chain_read(&v8->memory, OBJECT_ADDRESS(array) + offset, v8->table.data, size))
		return false;
	v8->table.size = size;
	return true;
}

uint64_t v8_element(struct v8 *v8, uint64_t array, uint64_t index)
{
	return index < v8_array_length(v8, array)
		       ? v8_field(v8, array, ARRAY_ELEMENTS_OFFSET + index * WORD_SIZE)
		       : 0;
}
