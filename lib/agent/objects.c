#include "agent/objects.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/map_owned.h"
#include "detour.h"
#include "symbols/exports.h"
#include "symbols/fde_ranges.h"

#define THUNK_DEPTH 8
#define THUNK_SIZE_LIMIT 32
#define FUNCTION_SIZE_LIMIT (16 * KIB)
#define ENTRY_POINT_LIMIT 512
#define NOTHROW "RKSt9nothrow_t"

static const char *const landmark_names[LANDMARK_COUNT] = {
	[LANDMARK_FIND_OBJECT] = "_dl_find_object",
	[LANDMARK_GLIBC] = "gnu_get_libc_version",
	[LANDMARK_PYTHON_STATE] = "PyGILState_GetThisThreadState",
	[LANDMARK_PYTHON_VERSION] = "Py_Version",
	[LANDMARK_RUBY] = "ruby_version",
	[LANDMARK_PHP] = "executor_globals",
};

struct bytes object_code(const struct object_file *file, uint64_t address, uint64_t size)
{
	uint64_t offset;
	return elf_file_offset(&file->elf, address, &offset)
		       ? elf_file_bytes(&file->elf, offset, size)
		       : (struct bytes){ 0 };
}

static uint64_t symbol_address(const struct symtab *symbols, const char *name)
{
	vec_for_each(&symbols->symbols, symbol)
		if (*symbol->name == *name && !strcmp(symbol->name, name))
			return symbol->address;
	return 0;
}

uint64_t elf_symbol_address(const struct elf_file *elf, const char *name)
{
	scoped(symtab_deinit) struct symtab symbols = { 0 };
	return symtab_add_file(&symbols, elf) ? symbol_address(&symbols, name) : 0;
}

/* Past jumps, and past stubs of the PLT for functions that this file defines; else 0. */
static uint64_t thunks_follow(const struct object_file *file, const struct symtab *symbols,
			      uint64_t address, unsigned *argument_count)
{
	for (int i = 0; i < THUNK_DEPTH && address; i++) {
		const struct symbol *stub = symtab_find(symbols, address, false);
		char name[NAME_SIZE];
		if (stub && stub->kind == SYMBOL_STUB) {
			snprintf(name, sizeof(name), "%.*s", (int)strcspn(stub->name, "@"),
				 stub->name);
			address = symbol_address(symbols, name);
		} else if (!detour_is_thunk(object_code(file, address, THUNK_SIZE_LIMIT), address,
					    argument_count, &address)) {
			break;
		}
	}
	return address;
}

/* Of this kind in the dynamic section, the string after `*index`; NULL after the last. */
static const char *dynamic_string(const struct elf_file *elf, int64_t tag, int *index)
{
	GElf_Shdr header;
	Elf_Scn *section = elf->elf ? elf_file_section(elf, ".dynamic", &header) : NULL;
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	for (GElf_Dyn entry; data && gelf_getdyn(data, (*index)++, &entry);)
		if (entry.d_tag == tag)
			return elf_strptr(elf->elf, header.sh_link, entry.d_un.d_val);
	return NULL;
}

static const char *soname_of(const struct object_file *file)
{
	return dynamic_string(&file->elf, DT_SONAME, &(int){ 0 }) ?: "";
}

/* In any other file, malloc may be a wrapper. */
static bool is_innermost_malloc(const struct object_file *file, const char *name)
{
	static const char *const libraries[] = { "libc.so.", "libjemalloc.so.", "libtcmalloc" };
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (!strncmp(soname_of(file), libraries[i], strlen(libraries[i])))
			return !strcmp(name, "malloc");
	return !strcmp(name, "je_malloc") || !strcmp(name, "_rjem_malloc");
}

static bool entry_point_add(struct object_file *file, const struct symtab *symbols,
			    const struct ranges *functions, const struct symbol *symbol,
			    struct allocator_function kind)
{
	struct entry_point entry = { .kind = kind,
				     .is_innermost = is_innermost_malloc(file, symbol->name) };
	entry.address = thunks_follow(file, symbols, symbol->address, &entry.kind.argument_count);
	snprintf(entry.name, sizeof(entry.name), "%s", symbol->name);
	if (kind.like == HEAP_LIKE_NEW && strstr(entry.name, NOTHROW)) {
		entry.kind.like = HEAP_LIKE_MALLOC;
	} else if (kind.like == HEAP_LIKE_NEW) {
		char twin[sizeof(entry.name) + sizeof(NOTHROW)];
		snprintf(twin, sizeof(twin), "%s" NOTHROW, entry.name);
		/* An allocator defines both, so this is the C++ library's, which calls malloc. */
		if (!(entry.nothrow = symbol_address(symbols, twin)))
			return true;
	}
	const struct range *range = ranges_find(functions, entry.address);
	if (range && range->start == entry.address)
		entry.size = range->end - range->start;
	else if (entry.address == symbol->address && !symbol->size_guessed)
		entry.size = symbol->size;
	else if (entry.address)
		entry.size =
			detour_function_size(object_code(file, entry.address, FUNCTION_SIZE_LIMIT));
	vec_for_each(&file->entry_points, alias) {
		if (alias->address != entry.address)
			continue;
		unsigned count = MAX(alias->kind.argument_count, entry.kind.argument_count);
		if (entry.nothrow)
			*alias = entry;
		alias->kind.argument_count = count;
		return true;
	}
	return vec_push(&file->entry_points, entry);
}

static struct tracer_error *file_read(int fd, struct object_file *file)
{
	/* Code can be mapped from any file. */
	tracer_error_destroy(elf_file_open(fd, &file->elf));
	if (!file->elf.elf)
		return NULL;
	GElf_Shdr header;
	file->is_go = elf_file_section(&file->elf, ".go.buildinfo", &header) ||
		      elf_file_section(&file->elf, ".gopclntab", &header);
	if (elf_file_section(&file->elf, ".eh_frame_hdr", &header))
		file->frame_index = header.sh_addr;

	scoped(symtab_deinit) struct symtab symbols = { 0 };
	if (!symtab_add_file(&symbols, &file->elf))
		return tracer_error_nomem();
	for (size_t i = 0; i < LANDMARK_COUNT; i++)
		file->landmarks[i] = symbol_address(&symbols, landmark_names[i]);
	enum allocator_kind kind = allocator_kind_of(&symbols);
	/* The malloc of glibc's loader serves only until libc has been loaded. */
	if (kind == ALLOCATOR_NONE || !strncmp(soname_of(file), "ld-linux", strlen("ld-linux")))
		return NULL;
	scoped(ranges_deinit) struct ranges functions = { 0 };
	fde_ranges_read(&file->elf, &functions);
	if (!symtab_add_stubs(&symbols, &file->elf) || !symtab_finish(&symbols))
		return tracer_error_nomem();
	struct allocator_function function;
	size_t count = 0;
	vec_for_each(&symbols.symbols, symbol)
		if (allocator_function_of(symbol, kind, &function) &&
		    ++count <= ENTRY_POINT_LIMIT &&
		    !entry_point_add(file, &symbols, &functions, symbol, function))
			return tracer_error_nomem();
	file->is_crowded = count > ENTRY_POINT_LIMIT;
	return NULL;
}

static bool is_file_of_code(const struct inject_mapping *mapping)
{
	static const char *const others[] = { "/memfd:", "/dev/", "/SYSV", "/anon_hugepage" };
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (!strncmp(mapping->path, others[i], strlen(others[i])))
			return false;
	return (mapping->prot & PROT_EXEC) && *mapping->path == '/';
}

static struct tracer_error *file_get(struct inject *inject, struct map *files,
				     const struct inject_mapping *mapping, struct object_file **ret)
{
	struct stat status;
	scoped_fd fd = inject_mapping_open(inject, mapping);
	if (fd < 0 || fstat(fd, &status) < 0)
		return tracer_error_create(-ENOENT, "%s cannot be read", mapping->path);
	uint64_t key = hash_number(status.st_dev) ^ status.st_ino;
	if ((*ret = map_get(files, key)))
		return NULL;
	if (!(*ret = map_get_zeroed(files, key, sizeof(**ret))))
		return tracer_error_nomem();
	return file_read(fd, *ret);
}

struct tracer_error *objects_list(struct inject *inject, struct map *files, loaded_objects *ret)
{
	vec_for_each(inject_maps(inject), mapping) {
		if (!is_file_of_code(mapping))
			continue;
		struct object_file *file = NULL;
		TRY(file_get(inject, files, mapping, &file));
		struct loaded_object object = { file, mapping->start, mapping->end,
						mapping->inode };
		uint64_t size = mapping->end - mapping->start;
		if (!exports_load_bias(&file->elf, mapping->start, size, mapping->offset,
				       &object.bias) ||
		    exports_is_second_view(&file->elf, size, mapping->offset))
			continue;
		struct loaded_object *last = ret->count ? &ret->items[ret->count - 1] : NULL;
		if (ret->count && last->file == file && last->bias == object.bias)
			last->end = object.end;
		else if (!vec_push(ret, object))
			return tracer_error_nomem();
	}
	return NULL;
}

void object_files_deinit(struct map *files)
{
	map_for_each(files, entry) {
		struct object_file *file = entry->pointer;
		elf_file_close(&file->elf);
		vec_deinit(&file->entry_points);
	}
	map_free_all(files);
}

const struct loaded_object *objects_with(const loaded_objects *objects, enum landmark landmark)
{
	vec_for_each(objects, object)
		if (object->file->landmarks[landmark])
			return object;
	return NULL;
}

uint64_t objects_landmark(const loaded_objects *objects, enum landmark landmark)
{
	const struct loaded_object *object = objects_with(objects, landmark);
	return object ? object->bias + object->file->landmarks[landmark] : 0;
}

static void object_promote(loaded_objects *objects, struct loaded_object *object, size_t *kept)
{
	struct loaded_object other = objects->items[*kept];
	objects->items[(*kept)++] = *object;
	*object = other;
}

/* musl never unloads anything. glibc keeps the program and all that it needs. */
void objects_keep_permanent(loaded_objects *objects, uint32_t pid)
{
	if (!objects_with(objects, LANDMARK_GLIBC))
		return;
	char path[32];
	struct stat program = { 0 };
	snprintf(path, sizeof(path), "/proc/%u/exe", pid);
	stat(path, &program);
	size_t kept = 0;
	vec_for_each(objects, object)
		if (object->inode == program.st_ino)
			object_promote(objects, object, &kept);
	for (size_t user = 0; user < kept; user++) {
		const char *needed;
		for (int index = 0;
		     (needed = dynamic_string(&objects->items[user].file->elf, DT_NEEDED, &index));)
			for (size_t i = kept; i < objects->count; i++)
				if (!strcmp(soname_of(objects->items[i].file), needed))
					object_promote(objects, &objects->items[i], &kept);
	}
	objects->count = kept;
}
