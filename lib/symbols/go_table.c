#include "symbols/go_table.h"

#include "base/cursor.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define INDEX_ROW_SIZE 8 /* Where the function starts in the text, and its record in the table. */
#define HEADER_TEXT_OFFSET 24
#define MODULE_TEXT_OFFSET 176
#define MODULE_FUNCTION_DATA_OFFSET(has_start_line) ((has_start_line) ? 320 : 304)
#define INLINE_INDEXES 2 /* Among a function's tables of values. */
#define INLINE_TREE 3	 /* Among its data. */
/* How many runs of one function's code are searched for mutexes, and how many of those may be. */
#define RUN_LIMIT 4096
#define MUTEX_RUN_LIMIT 64

static struct cursor cursor_at(struct bytes bytes, uint64_t offset)
{
	struct cursor cur = cursor_of(bytes);
	cursor_take(&cur, offset);
	return cur.failed ? (struct cursor){ .data = bytes.data, .failed = true } : cur;
}

static uint32_t number_at(struct bytes bytes, uint64_t offset)
{
	struct cursor cur = cursor_at(bytes, offset);
	return cursor_u32(&cur);
}

static const char *string_at(struct bytes bytes, uint64_t offset)
{
	bool ends = offset < bytes.size && memchr(bytes.data + offset, 0, bytes.size - offset);
	return ends ? (const char *)bytes.data + offset : "";
}

static struct bytes read_part(struct cursor *header)
{
	struct cursor cur =
		cursor_at((struct bytes){ header->data, header->size }, cursor_u64(header));
	return cursor_take(&cur, cursor_left(&cur));
}

/* The pointer that the loader leaves at this address, or 0. lld stores only its relocation. */
static uint64_t pointer_at(const struct elf_file *file, uint64_t address)
{
	uint64_t offset;
	if (!elf_file_offset(file, address, &offset))
		return 0;
	struct cursor cur = cursor_at(file->contents, offset);
	uint64_t stored = cursor_u64(&cur);
	GElf_Shdr header;
	Elf_Data *data =
		stored ? NULL : elf_getdata(elf_file_section(file, ".rela.dyn", &header), NULL);
	GElf_Rela relocation;
	for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
		if (relocation.r_offset == address &&
		    GELF_R_TYPE(relocation.r_info) == file->arch->relocations.relative)
			return (uint64_t)relocation.r_addend;
	return stored;
}

/*
 * What the functions' starts count from, which is not where .text starts if C code is linked in.
 * From Go 1.26 on only the module's record has it, and that begins with the table's address.
 */
static uint64_t text_address(const struct elf_file *file, uint64_t table)
{
	GElf_Shdr module;
	if (!elf_file_section(file, ".go.module", &module))
		return pointer_at(file, table + HEADER_TEXT_OFFSET);
	return pointer_at(file, module.sh_addr) == table
		       ? pointer_at(file, module.sh_addr + MODULE_TEXT_OFFSET)
		       : 0;
}

/* The record that says where the parts of a program are. It begins with the table's address. */
static uint64_t module_address(const struct elf_file *file, uint64_t table)
{
	GElf_Shdr header;
	if (elf_file_section(file, ".go.module", &header))
		return header.sh_addr;
	if (!elf_file_section(file, ".noptrdata", &header))
		return 0;
	struct cursor data = cursor_of(elf_file_bytes(file, header.sh_offset, header.sh_size));
	while (cursor_left(&data) >= sizeof(uint64_t))
		if (cursor_u64(&data) == table)
			return header.sh_addr + data.pos - sizeof(uint64_t);
	Elf_Data *relocations =
		elf_getdata(elf_file_section(file, ".rela.dyn", &(GElf_Shdr){ 0 }), NULL);
	GElf_Rela relocation;
	for (int i = 0; relocations && gelf_getrela(relocations, i, &relocation); i++)
		if ((uint64_t)relocation.r_addend == table &&
		    relocation.r_offset - header.sh_addr < header.sh_size)
			return relocation.r_offset;
	return 0;
}

static struct bytes function_data(const struct go_table *table, const struct elf_file *file,
				  uint64_t address)
{
	uint64_t module = module_address(file, address), offset;
	if (!module || pointer_at(file, module + MODULE_TEXT_OFFSET) != table->text ||
	    !elf_file_offset(
		    file,
		    pointer_at(file, module + MODULE_FUNCTION_DATA_OFFSET(table->has_start_line)),
		    &offset))
		return bytes_of_string("");
	return elf_file_bytes(file, offset, UINT32_MAX);
}

/* `all` is the rest of a section from this address on. */
static bool table_read(struct go_table *table, const struct elf_file *file, struct bytes all,
		       uint64_t address)
{
	struct cursor header = cursor_of(all);
	uint32_t magic = cursor_u32(&header);
	/* Two bytes of padding, the least size of an instruction, and that of a pointer. */
	uint32_t sizes = cursor_u32(&header);
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
	    (sizes != 0x08010000 && sizes != 0x08040000))
		return false;
	table->quantum = (uint8_t)(sizes >> 16);
	uint64_t count = cursor_u64(&header);
	cursor_take(&header, 2 * sizeof(uint64_t));
	table->has_start_line = magic == MAGIC_1_20;
	table->names = read_part(&header);
	table->units = read_part(&header);
	table->files = read_part(&header);
	table->values = read_part(&header);
	table->functions = read_part(&header);
	if (header.failed || count >= table->functions.size / INDEX_ROW_SIZE)
		return false;
	table->text = text_address(file, address);
	table->count = table->text ? count : 0;
	table->inline_trees = function_data(table, file, address);
	return true;
}

void go_table_init(struct go_table *table, const struct elf_file *file)
{
	GElf_Shdr header;
	if (!file->arch)
		return;
	/* Before Go 1.26, a C linker merges a position-independent program's table into the last.
	 */
	if (!elf_file_section(file, ".gopclntab", &header) &&
	    !elf_file_section(file, ".data.rel.ro.gopclntab", &header) &&
	    !(elf_file_section(file, ".go.buildinfo", &header) &&
	      elf_file_section(file, ".data.rel.ro", &header)))
		return;
	struct bytes all = elf_file_bytes(file, header.sh_offset, header.sh_size);
	for (size_t at = 0; at < all.size; at += sizeof(uint64_t))
		if (table_read(table, file, (struct bytes){ all.data + at, all.size - at },
			       header.sh_addr + at))
			return;
}

static uint64_t function_start(const struct go_table *table, uint64_t index)
{
	return table->text + number_at(table->functions, index * INDEX_ROW_SIZE);
}

struct go_function go_table_function(const struct go_table *table, uint64_t index)
{
	struct go_function function = { .start = function_start(table, index),
					.end = function_start(table, index + 1) };
	uint32_t record = number_at(table->functions, index * INDEX_ROW_SIZE + 4);
	struct cursor cur = cursor_at(table->functions, (uint64_t)record + 4);
	function.name = string_at(table->names, cursor_u32(&cur));
	cursor_take(&cur, 8);
	function.frame_sizes = cursor_u32(&cur);
	function.files = cursor_u32(&cur);
	function.lines = cursor_u32(&cur);
	uint64_t table_count = cursor_u32(&cur);
	function.unit = cursor_u32(&cur);
	cursor_take(&cur, table->has_start_line ? 5 : 1);
	function.flags = cursor_u8(&cur);
	uint64_t data_count = cursor_u16(&cur) >> 8;
	struct bytes places = cursor_take(&cur, (table_count + data_count) * sizeof(uint32_t));
	if (table_count > INLINE_INDEXES && data_count > INLINE_TREE) {
		function.inline_indexes = number_at(places, INLINE_INDEXES * sizeof(uint32_t));
		function.inline_tree =
			number_at(places, (table_count + INLINE_TREE) * sizeof(uint32_t));
	}
	return function;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *ret)
{
	uint64_t low = 0, high = table->count;
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		if (function_start(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low)
		*ret = go_table_function(table, low - 1);
	return low && address < ret->end;
}

/* Runs of code with one value each: its change from the last, or from -1, and the run's length. */
struct runs {
	struct cursor cur;
	uint64_t start, from, until;
	uint32_t value;
};

static struct runs runs_at(const struct go_table *table, uint32_t place, uint64_t start)
{
	struct runs runs = { cursor_at(table->values, place), start, start, start, UINT32_MAX };
	runs.cur.failed |= !place;
	return runs;
}

static bool runs_next(const struct go_table *table, struct runs *runs)
{
	uint64_t change = cursor_varint(&runs->cur);
	if (runs->cur.failed || (!change && runs->until != runs->start))
		return false;
	runs->value += (uint32_t)zigzag_decode(change);
	runs->from = runs->until;
	runs->until += cursor_varint(&runs->cur) * table->quantum;
	return true;
}

static bool value_find(const struct go_table *table, uint32_t place, uint64_t start,
		       uint64_t address, uint32_t *value, uint64_t *until)
{
	struct runs runs = runs_at(table, place, start);
	while (runs.until <= address)
		if (!runs_next(table, &runs))
			return false;
	*value = runs.value;
	*until = runs.until;
	return runs.value <= INT32_MAX;
}

bool go_frame_size(const struct go_table *table, const struct go_function *function,
		   uint64_t address, uint32_t *size, uint64_t *until)
{
	return value_find(table, function->frame_sizes, function->start, address, size, until);
}

static void line_find(const struct go_table *table, const struct go_function *function,
		      uint64_t address, struct source_name *name)
{
	uint32_t file, line;
	uint64_t until;
	if (!value_find(table, function->files, function->start, address, &file, &until) ||
	    !value_find(table, function->lines, function->start, address, &line, &until))
		return;
	uint32_t offset =
		number_at(table->units, ((uint64_t)function->unit + file) * sizeof(offset));
	name->file = string_at(table->files, offset);
	name->line = line;
}

/* An inlined call has the callee's name, and then where in the function to look for its place. */
static struct cursor inlined_call(const struct go_table *table, const struct go_function *function,
				  uint32_t index)
{
	const uint64_t call_size = table->has_start_line ? 16 : 20;
	const uint64_t name_place = table->has_start_line ? 4 : 12;
	return cursor_at(table->inline_trees,
			 function->inline_tree + index * call_size + name_place);
}

uint32_t go_source(const struct go_table *table, const struct go_function *function,
		   uint64_t address, struct source_name names[INLINE_DEPTH_LIMIT])
{
	uint32_t count = 0, index;
	uint64_t until;
	while (count + 1 < INLINE_DEPTH_LIMIT &&
	       value_find(table, function->inline_indexes, function->start, address, &index,
			  &until)) {
		struct cursor call = inlined_call(table, function, index);
		names[count] = (struct source_name){ string_at(table->names, cursor_u32(&call)) };
		line_find(table, function, address, &names[count]);
		address = function->start + cursor_u32(&call);
		if (call.failed) {
			names[count].function = function->name;
			return count + 1;
		}
		count++;
	}
	names[count] = (struct source_name){ function->name };
	line_find(table, function, address, &names[count]);
	return count + 1;
}

/* "Lock" or "Unlock" for those methods of sync.Mutex, which from Go 1.24 has an internal twin. */
static const char *mutex_method(const char *name)
{
	static const char type[] = "sync.(*Mutex).";
	name += strncmp(name, "internal/", strlen("internal/")) ? 0 : strlen("internal/");
	return strncmp(name, type, strlen(type)) ? "" : name + strlen(type);
}

bool go_holds_mutex(const struct go_table *table, const struct go_function *function, uint32_t line)
{
	/* The nearest lines of each, above and below. */
	struct around {
		uint32_t above, below;
	} lock = { 0, UINT32_MAX }, unlock = lock;
	struct runs runs = runs_at(table, function->inline_indexes, function->start);
	for (unsigned all = 0, found = 0;
	     all < RUN_LIMIT && found < MUTEX_RUN_LIMIT && runs_next(table, &runs); all++) {
		if (runs.value > INT32_MAX)
			continue;
		struct cursor call = inlined_call(table, function, runs.value);
		const char *method = mutex_method(string_at(table->names, cursor_u32(&call)));
		struct around *nearest = !strcmp(method, "Lock")     ? &lock
					 : !strcmp(method, "Unlock") ? &unlock
								     : NULL;
		if (!nearest)
			continue;
		found++;
		struct source_name names[INLINE_DEPTH_LIMIT];
		uint32_t at = names[go_source(table, function, runs.from, names) - 1].line;
		if (at < line)
			nearest->above = MAX(nearest->above, at);
		else if (at > line)
			nearest->below = MIN(nearest->below, at);
	}
	/* An Unlock above is that of an early return if another is still to come. */
	return lock.above && (unlock.above < lock.above || unlock.below < lock.below);
}
