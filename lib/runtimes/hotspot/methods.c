/* A method's name, source file and lines. */
#include "runtimes/hotspot/hotspot.h"

#define STRUCT_SIZE_LIMIT 256
#define SYMBOL_SIZE_LIMIT 1024
#define LINE_TABLE_SIZE_LIMIT (512 * KIB)
#define HAS_LINE_TABLE 1
#define LINE_ESCAPE 0xff
#define FIRST_VERSION_WITHOUT_ZERO_BYTES 20
/* Compact headers have the class in the first word's highest bits, and a larger shift. */
#define COMPACT_CLASS_SHIFT 42
#define USUAL_SHIFT_LIMIT 3

/* What a Method points to. */
struct method_parts {
	uint64_t constant, pool, holder;
	uint64_t size; /* Of the ConstMethod, with the bytecode and tables that follow it. */
	uint32_t pool_length;
	uint16_t bytecode_size, name_index, source_index;
	bool has_lines;
};

/* Up to five bytes, of which all but the last are 192 or more. Later versions add 1 to each. */
uint32_t compressed_read(const struct hotspot *vm, struct cursor *cur)
{
	uint32_t sum = 0, excess = vm->version >= FIRST_VERSION_WITHOUT_ZERO_BYTES;
	for (unsigned shift = 0, byte = 192; shift <= 24 && byte >= 192; shift += 6) {
		byte = cursor_u8(cur);
		sum += (byte - excess) << shift;
	}
	return sum;
}

static bool struct_read(struct hotspot *vm, uint64_t address, uint64_t size)
{
	return address && !(address % WORD_SIZE) &&
	       peek_bytes(vm->process, address, size, STRUCT_SIZE_LIMIT, &vm->table);
}

static bool parts_read(struct hotspot *vm, uint64_t method, struct method_parts *ret)
{
	const struct hotspot_layout *layout = &vm->layout;
	ret->constant = peek64(vm->process, method + layout->method_const);
	if (!struct_read(vm, ret->constant, layout->const_size))
		return false;
	struct bytes copy = buf_bytes(&vm->table);
	ret->pool = field_get(copy, layout->const_pool, WORD_SIZE);
	ret->size = field_get(copy, layout->const_words, 4) * WORD_SIZE;
	ret->bytecode_size = (uint16_t)field_get(copy, layout->const_code_size, 2);
	ret->name_index = (uint16_t)field_get(copy, layout->const_name_index, 2);
	ret->has_lines = field_get(copy, layout->const_flags, 1) & HAS_LINE_TABLE;
	if (ret->size < layout->const_size + ret->bytecode_size ||
	    !struct_read(vm, ret->pool, layout->pool_size))
		return false;
	copy = buf_bytes(&vm->table);
	ret->holder = field_get(copy, layout->pool_holder, WORD_SIZE);
	ret->pool_length = (uint32_t)field_get(copy, layout->pool_length, 4);
	ret->source_index = (uint16_t)field_get(copy, layout->pool_source_index, 2);
	return true;
}

/* Appends a Symbol's text to vm->name. It is stored as UTF-16 code units, each as if in UTF-8. */
static bool symbol_append(struct hotspot *vm, uint64_t symbol)
{
	uint16_t length = peek16(vm->process, symbol + vm->layout.symbol_length), pending = 0;
	if (!length || !peek_bytes(vm->process, symbol + vm->layout.symbol_body,
				   MIN(length, SYMBOL_SIZE_LIMIT), SYMBOL_SIZE_LIMIT, &vm->table))
		return false;
	for (struct cursor cur = cursor_of(buf_bytes(&vm->table)); cursor_left(&cur);) {
		unsigned unit = cursor_u8(&cur), more = (unit >= 0xc0) + (unit >= 0xe0);
		if (!unit || (unit >= 0x80 && !more))
			return false;
		for (unit &= more ? 0x3f >> more : 0x7f; more; more--)
			unit = unit << 6 | (cursor_u8(&cur) & 0x3f);
		utf16_put(&vm->name, (uint16_t)unit, &pending);
	}
	return !vm->name.failed;
}

static bool constant_append(struct hotspot *vm, const struct method_parts *parts, uint16_t index)
{
	uint64_t slot = parts->pool + vm->layout.pool_size + (uint64_t)index * WORD_SIZE;
	/* JDK 8 tags the pointer in its lowest bit. */
	return index && index < parts->pool_length &&
	       symbol_append(vm, peek64(vm->process, slot) & ~1ULL);
}

bool class_name_read(struct hotspot *vm, uint64_t address)
{
	struct buf *name = &vm->name;
	name->size = 0;
	name->failed = false;
	if (!symbol_append(vm, peek64(vm->process, address + vm->layout.class_name)) || !name->size)
		return false;
	/* A hidden class ends with its address, which would differ from run to run. */
	const unsigned char *suffix = memmem(name->data, name->size, "+0x", 3);
	if (suffix)
		name->size = (size_t)(suffix - name->data);
	for (size_t i = 0; i < name->size; i++)
		if (name->data[i] == '/')
			name->data[i] = '.';
	return true;
}

uint64_t object_class(struct hotspot *vm, uint64_t header, uint64_t next)
{
	uint64_t narrow = vm->class_shift > USUAL_SHIFT_LIMIT ? header >> COMPACT_CLASS_SHIFT
							      : (uint32_t)next;
	uint64_t class = vm->class_base + (narrow << vm->class_shift);
	if (map_find(&vm->class_types, class) || (narrow && class_name_read(vm, class)))
		return class;
	return next; /* It is given in full with -XX:-UseCompressedClassPointers. */
}

/* Leaves "com.shop.Cart.total" in vm->name. */
static bool name_read(struct hotspot *vm, const struct method_parts *parts, bool *permanent)
{
	struct buf *name = &vm->name;
	if (!class_name_read(vm, parts->holder))
		return false;
	/* Only the machine's own loaders may define these; what they generate has $$ in its name.
	 */
	*permanent = name->size > 5 && !memcmp(name->data, "java.", 5) &&
		     !memmem(name->data, name->size, "$$", 2) &&
		     !memmem(name->data, name->size, ".invoke.", 8);
	vm->has_virtual_threads |=
		bytes_equal(buf_bytes(name), bytes_of_string("java.lang.VirtualThread"));
	buf_put(name, ".", 1);
	return constant_append(vm, parts, parts->name_index);
}

/* Each entry is a step in the bytecode and in the lines: in one byte, or after an escape. */
static uint32_t lines_decode(const struct hotspot *vm, struct bytes table, struct line_start *ret)
{
	struct cursor cur = cursor_of(table);
	uint32_t count = 0, index = 0, line = 0;
	for (unsigned byte; (byte = cursor_u8(&cur)); count++) {
		bool escaped = byte == LINE_ESCAPE;
		index += escaped ? (uint32_t)zigzag_decode(compressed_read(vm, &cur)) : byte >> 3;
		line += escaped ? (uint32_t)zigzag_decode(compressed_read(vm, &cur)) : byte & 7;
		if (ret)
			ret[count] = (struct line_start){ (uint16_t)index, (uint16_t)line };
	}
	return count;
}

/* The name is in vm->name already. */
static struct java_method *method_create(struct hotspot *vm, struct method_parts *parts)
{
	const struct hotspot_layout *layout = &vm->layout;
	size_t name_size = vm->name.size;
	if (layout->class_source_index != FIELD_ABSENT)
		parts->source_index =
			peek16(vm->process, parts->holder + layout->class_source_index);
	if (!constant_append(vm, parts, parts->source_index))
		vm->name.size = name_size;

	uint64_t before = layout->const_size + parts->bytecode_size;
	uint64_t size = parts->has_lines ? MIN(parts->size - before, LINE_TABLE_SIZE_LIMIT) : 0;
	if (!peek_bytes(vm->process, parts->constant + before, size, size, &vm->table))
		return NULL;
	uint32_t count = lines_decode(vm, buf_bytes(&vm->table), NULL);
	struct java_method *method =
		pool_allocate(&vm->pool, sizeof(*method) + count * sizeof(*method->lines));
	if (!method)
		return NULL;
	method->line_count = lines_decode(vm, buf_bytes(&vm->table), method->lines);
	method->bytecode = parts->constant + layout->const_size;
	method->bytecode_size = parts->bytecode_size;
	method->function = runtime_function(
		vm->process, (struct bytes){ vm->name.data, name_size },
		(struct bytes){ vm->name.data + name_size, vm->name.size - name_size });
	return method->function ? method : NULL;
}

static uint64_t method_identity(const struct method_parts *parts, struct bytes name)
{
	uint64_t hash = hash_number(parts->constant) ^ parts->size << 16 ^ parts->bytecode_size;
	for (size_t i = 0; i < name.size; i++)
		hash = hash_number(hash + name.data[i]);
	return hash;
}

const struct java_method *method_find(struct hotspot *vm, uint64_t address)
{
	struct java_method *known = map_get(&vm->methods, address);
	if (known && (known->permanent || vm->time <= known->seen))
		return known;
	uint64_t now = now_ns();
	struct method_parts parts;
	bool permanent;
	if (!address || address % WORD_SIZE)
		return NULL;
	/* If it has gone, and nothing is in its place, then it was there at the time. */
	if (!parts_read(vm, address, &parts) || !name_read(vm, &parts, &permanent))
		return known;
	uint64_t identity = method_identity(&parts, buf_bytes(&vm->name));
	if (known && known->identity == identity) {
		known->seen = now;
		return known;
	}
	struct java_method *method = method_create(vm, &parts);
	struct map_entry *entry = method ? map_insert(&vm->methods, address) : NULL;
	if (!entry)
		return NULL;
	method->identity = identity;
	method->seen = now;
	method->permanent = permanent;
	return entry->pointer = method;
}

/* The entries need not be in order. The first at the very index wins, else the last nearest. */
uint32_t method_line(const struct java_method *method, uint32_t index)
{
	struct line_start best = { 0 };
	for (uint32_t i = 0; i < method->line_count; i++) {
		struct line_start entry = method->lines[i];
		if (entry.index == index)
			return entry.line;
		if (entry.index < index && entry.index >= best.index)
			best = entry;
	}
	return best.line;
}
