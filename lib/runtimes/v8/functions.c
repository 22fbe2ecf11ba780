/* A JavaScript function's name, script and lines. */
#include "jit_registers.h"
#include "runtimes/v8/v8.h"

#define SOURCE_LIMIT (64 * MIB)
#define LINE_LIMIT (4 << 20)
#define SOURCE_STEP (64 * KIB)
#define DEBUG_INFO_SCRIPT_OFFSET 24
#define INTERPRETER_DATA_BYTECODE_OFFSET 8
#define URL_PREFIX "file://"
#define NAMELESS_SCRIPT "<anonymous>"

typedef VEC(uint32_t) line_ends;

/* A line ends as ECMAScript says: also at a lone CR, and at U+2028 and U+2029. */
static bool line_ends_read(struct v8 *v8, uint64_t source, line_ends *to)
{
	uint32_t length = v8_string_length(v8, source);
	uint16_t last = 0;
	if (length > SOURCE_LIMIT)
		return false;
	for (uint32_t at = 0; at < length;) {
		if (to->count > LINE_LIMIT ||
		    !v8_string_read(v8, source, at, MIN(SOURCE_STEP, length - at)))
			return false;
		const uint16_t *text = (const void *)v8->table.data;
		for (size_t i = 0; i < v8->table.size / sizeof(*text); last = text[i++], at++) {
			if (text[i] == '\n' && last == '\r')
				to->items[to->count - 1] = at;
			else if ((text[i] == '\n' || text[i] == '\r' || (text[i] | 1) == 0x2029) &&
				 !vec_push(to, at))
				return false;
		}
	}
	return length && vec_push(to, length);
}

/* Puts a string into v8->text as UTF-8. What is certainly no string, as `undefined`, is empty. */
static bool text_read(struct v8 *v8, uint64_t string)
{
	v8->text.size = 0;
	v8->text.failed = false;
	uint16_t pending = 0, type = v8_type(v8, string);
	if (!IS_OBJECT(string) || (type >= STRING_TYPE_LIMIT && type != NO_TYPE))
		return true;
	if (!v8_string_read(v8, string, 0, MIN(v8_string_length(v8, string), CHAIN_TEXT_LIMIT)))
		return false;
	for (struct cursor cur = cursor_of(buf_bytes(&v8->table)); cursor_left(&cur);)
		utf16_put(&v8->text, cursor_u16(&cur), &pending);
	return !v8->text.failed;
}

/* A module's name is a URL, in which some bytes are escaped. */
static void path_of_url(struct buf *text)
{
	size_t at = strlen(URL_PREFIX), size = 0;
	if (text->size <= at || memcmp(text->data, URL_PREFIX, at) != 0)
		return;
	for (; at < text->size; at++) {
		unsigned char byte = text->data[at];
		if (byte == '%' && at + 2 < text->size) {
			char digits[] = { (char)text->data[at + 1], (char)text->data[at + 2], 0 },
			     *end;
			unsigned long escaped = strtoul(digits, &end, 16);
			byte = *end ? byte : (unsigned char)escaped;
			at += *end ? 0 : 2;
		}
		text->data[size++] = byte;
	}
	text->size = size;
}

/* Puts into v8->text the name that Error.stack gives the script. One made by eval() has none. */
static bool script_name_read(struct v8 *v8, uint64_t script)
{
	const uint64_t offsets[] = { v8->layout.version->script_url, v8->layout.script_name };
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		uint64_t name;
		if (!v8_field_read(v8, script, offsets[i], &name) || !text_read(v8, name))
			return false;
		if (v8->text.size) {
			path_of_url(&v8->text);
			return true;
		}
	}
	buf_put(&v8->text, NAMELESS_SCRIPT, strlen(NAMELESS_SCRIPT));
	return !v8->text.failed;
}

static struct js_script *script_create(struct v8 *v8, uint64_t address)
{
	scoped_vec line_ends ends = { 0 };
	if (!script_name_read(v8, address))
		return NULL;
	if (!line_ends_read(v8, v8_field(v8, address, v8->layout.script_source), &ends))
		ends.count = 0;
	struct js_script *script = pool_allocate(
		&v8->pool, sizeof(*script) + ends.count * sizeof(*ends.items) + v8->text.size);
	if (!script)
		return NULL;
	script->first_line = 1 + (uint32_t)SMALL_INTEGER(v8_field(v8, address, SCRIPT_LINE_OFFSET));
	script->copied = v8->memory.copies.size;
	vec_for_each(&ends, end)
		script->line_ends[script->line_count++] = *end;
	script->file = (struct bytes){ (void *)(script->line_ends + ends.count), v8->text.size };
	memcpy(script->line_ends + ends.count, v8->text.data, v8->text.size);
	return script;
}

static const struct js_script *script_find(struct v8 *v8, uint64_t address)
{
	size_t reads = v8->reads.size;
	uint64_t key = chain_mix(address, v8_field(v8, address, SCRIPT_ID_OFFSET));
	struct js_script *known = map_get(&v8->scripts, key);
	if (known && (known->copied || !v8->memory.copies.size))
		return known;
	struct js_script *script =
		v8_type(v8, address) == v8->layout.type_script ? script_create(v8, address) : NULL;
	if (!script || !v8_reads_hold(v8, reads))
		return NULL;
	struct map_entry *entry = map_insert(&v8->scripts, key);
	return entry ? entry->pointer = script : NULL;
}

/* Once a function is compiled, its name follows its scope's variables and a number for each. */
static bool name_read(struct v8 *v8, uint64_t shared)
{
	const struct v8_layout *layout = &v8->layout;
	uint64_t name, count;
	if (!v8_field_read(v8, shared, layout->shared_name, &name))
		return false;
	if (v8_type(v8, name) == layout->type_scope) {
		if (!v8_field_read(v8, name, (layout->scope_local_count + 1ULL) * WORD_SIZE,
				   &count))
			return false;
		count >>= 32;
		uint64_t index =
			layout->scope_variables + (count < INLINE_NAME_LIMIT ? count : 1) + count;
		if (!v8_field_read(v8, name, (index + 1) * WORD_SIZE, &name))
			return false;
	}
	return text_read(v8, name);
}

/* The function's number in its script follows its flags. */
static uint64_t number_of(struct v8 *v8, uint64_t shared)
{
	return v8_field(v8, shared, v8->layout.shared_flags) >> 32;
}

/*
 * A function that has died or moved stays readable until its place is used again, while what it
 * points to may have been. Its script then no longer lists it. A built-in one has `undefined`.
 */
static bool function_is_intact(struct v8 *v8, uint64_t shared, uint64_t script, uint16_t type)
{
	if (type != v8->layout.type_script)
		return type == v8->layout.type_oddball;
	if (v8->memory.copies.size)
		return true;
	uint64_t functions = v8_field(v8, script, SCRIPT_FUNCTIONS_OFFSET);
	return OBJECT_ADDRESS(v8_element(v8, functions, number_of(v8, shared))) ==
	       OBJECT_ADDRESS(shared);
}

/* The reads that it rests on began when v8->reads had this size. */
static struct js_function *function_create(struct v8 *v8, struct js_function found, size_t reads)
{
	const struct v8_layout *layout = &v8->layout;
	uint64_t script = v8_field(v8, found.shared, layout->shared_script);
	if (v8_type(v8, script) == layout->type_debug_info)
		script = v8_field(v8, script, DEBUG_INFO_SCRIPT_OFFSET);
	uint16_t type = v8_type(v8, script);
	if (!function_is_intact(v8, found.shared, script, type) ||
	    (type == layout->type_script && !(found.script = script_find(v8, script))) ||
	    !name_read(v8, found.shared))
		return NULL;
	found.id = chain_mix(found.id,
			     found.script ? v8_field(v8, script, SCRIPT_ID_OFFSET) : found.shared);
	if (!v8_reads_hold(v8, reads))
		return NULL;
	found.function = runtime_function(v8->memory.process,
					  v8->text.size ? buf_bytes(&v8->text)
							: bytes_of_string("(anonymous)"),
					  found.script ? found.script->file : bytes_of_string(""));
	struct js_function *function =
		found.function ? pool_allocate(&v8->pool, sizeof(*function)) : NULL;
	struct map_entry *entry = function ? map_insert(&v8->functions, found.key) : NULL;
	if (!entry)
		return NULL;
	*function = found;
	return entry->pointer = function;
}

/* 0 if no function is there. */
static uint64_t key_of(struct v8 *v8, uint64_t shared)
{
	if (v8_type(v8, shared) != v8->layout.type_shared)
		return 0;
	uint64_t script = v8_field(v8, shared, v8->layout.shared_script);
	return v8_function_key(shared, number_of(v8, shared),
			       v8_field(v8, script, SCRIPT_ID_OFFSET));
}

/* BPF copies a function while it runs. The writer may have read it after its death. */
static struct js_function *function_known(struct v8 *v8, uint64_t key)
{
	struct js_function *function = map_get(&v8->functions, key);
	return function && (function->copied || !v8->memory.copies.size) ? function : NULL;
}

struct js_function *js_function_find(struct v8 *v8, uint64_t shared, uint64_t key)
{
	size_t reads = v8->reads.size;
	struct js_function *function = key ? function_known(v8, key) : NULL;
	uint64_t present = function ? 0 : key_of(v8, shared);
	if (!present || (key && key != present))
		return function;
	if ((function = function_known(v8, present)))
		return function;
	struct js_function found = { .shared = shared,
				     .key = present,
				     .id = hash_number(number_of(v8, shared)),
				     .copied = v8->memory.copies.size };
	return function_create(v8, found, reads);
}

/* Baseline code takes the bytecode's place in the function, and points to it. */
static uint64_t bytecode_find(struct v8 *v8, struct js_function *function)
{
	const struct v8_version *version = v8->layout.version;
	uint64_t data = v8_field(v8, function->shared, SHARED_DATA_OFFSET);
	if (v8_type(v8, data) == v8->layout.type_code) {
		function->baseline_start = version->code_start
						   ? v8_field(v8, data, version->code_start)
						   : OBJECT_ADDRESS(data) + V8_CODE_HEADER_SIZE;
		function->baseline_size =
			chain_read_u32(&v8->memory, OBJECT_ADDRESS(data) + version->code_size);
		data = v8_field(v8, data, version->code_data);
	}
	return v8_bytecode_in(v8, data);
}

uint64_t v8_bytecode_in(struct v8 *v8, uint64_t data)
{
	if (v8_type(v8, data) == v8->layout.type_interpreter_data)
		data = v8_field(v8, data, INTERPRETER_DATA_BYTECODE_OFFSET);
	return v8_type(v8, data) == v8->layout.type_bytecode ? data : 0;
}

static void bytecode_describe(struct v8 *v8, struct js_function *function)
{
	uint64_t bytecode = bytecode_find(v8, function);
	if (!bytecode)
		return;
	function->bytecode = bytecode;
	function->bytecode_size = v8_array_length(v8, bytecode);
	scoped_vec js_position_list list = { 0 };
	/* Until V8 has collected them, `undefined` is there, whose first field is not a length. */
	if (!function->positions &&
	    js_positions_read(v8, v8_field(v8, bytecode, v8->layout.version->bytecode_positions),
			      &list) &&
	    list.count)
		function->positions = js_positions_keep(v8, &list);
}

void js_function_refresh(struct v8 *v8, struct js_function *function)
{
	bool from_copies = v8->memory.copies.size;
	if (!function->script || (!from_copies && v8->time < function->bytecode_seen))
		return;
	function->bytecode_seen = from_copies ? 0 : now_ns();
	size_t reads = v8->reads.size;
	struct js_function found = *function;
	if (key_of(v8, found.shared) == found.key)
		bytecode_describe(v8, &found);
	if (v8_reads_hold(v8, reads))
		*function = found;
}

uint32_t js_function_line(const struct js_function *function, int32_t source)
{
	const struct js_script *script = function->script;
	uint32_t low = 0, high = script && source >= 0 ? script->line_count : 0, count = high;
	while (low < high) {
		uint32_t middle = (low + high) / 2;
		if (script->line_ends[middle] < (uint32_t)source)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count ? script->first_line + low : 0;
}
