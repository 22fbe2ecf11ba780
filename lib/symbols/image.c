#include "symbols/image.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/shortage.h"
#include "symbols/debug_files.h"
#include "symbols/demangle.h"
#include "symbols/fde_ranges.h"
#include "symbols/local_finder.h"
#include "symbols/rules.h"
#include "symbols/source_lines.h"
#include "symbols/zstd_sections.h"

struct image {
	struct finder *finder; /* NULL if there is nowhere to look. */
	struct object *object;
	int fd;
	struct stat status;
	struct elf_file binary, debug, shared, mini;
	struct elf_file unpacked, shared_unpacked;
	char debug_path[PATH_MAX];
	struct {
		bool debug, symbols, fdes, go, dwarf, lines, cfi;
	} loaded;
	struct symtab symbols;
	struct ranges fdes;
	struct go_table go;
	Dwarf *dwarf, *shared_dwarf;
	struct source_lines lines;
	struct rule_tables cfi;
	struct source_name names[INLINE_DEPTH_LIMIT];
	struct buf texts[INLINE_DEPTH_LIMIT];
};

/* True the first time. */
static bool first_use(bool *loaded)
{
	bool first = !*loaded;
	*loaded = true;
	return first;
}

static struct image *image_create(struct finder *finder, struct object *object)
{
	struct image *image = calloc(1, sizeof(*image));
	if (image) {
		image->finder = finder;
		image->object = object ? object_get(object) : NULL;
		image->fd = -1;
	}
	return image;
}

/* The kernel pads a short build id with zeros to 20 bytes in places, and cuts a long one. */
static bool build_ids_agree(struct bytes file, struct bytes recorded)
{
	size_t common = MIN(file.size, recorded.size);
	for (size_t i = common; i < recorded.size; i++)
		if (recorded.data[i])
			return false;
	return !recorded.size || (common && common >= MIN(file.size, 20) &&
				  !memcmp(file.data, recorded.data, common));
}

/* Takes fd, or -errno. */
static struct tracer_error *image_read_binary(struct image *image, int fd)
{
	if (fd < 0)
		return finder_error(fd);
	image->fd = fd;
	if (fstat(fd, &image->status) < 0)
		return tracer_error_create(errno, "stat");
	TRY(elf_file_open(fd, &image->binary));
	if (build_ids_agree(image->binary.build_id, object_build_id(image->object)))
		return NULL;
	elf_file_close(&image->binary);
	return tracer_error_create(-ESTALE, "it was replaced by a file with another build id");
}

struct tracer_error *image_open(struct finder *finder, struct object *object, struct image **ret)
{
	scoped(image_close_pointee) struct image *image = image_create(finder, object);
	if (!image)
		return tracer_error_nomem();
	struct tracer_error *err = image_read_binary(image, finder->open_object(finder, object));
	/* A debug file alone names recorded addresses, but can neither unwind nor place an offset.
	 */
	if (err && (!finder->renames || errno_is_shortage(tracer_error_errno(err)) ||
		    !image_debug_file(image)))
		return err;
	tracer_error_destroy(err);
	*ret = take_ptr(image);
	return NULL;
}

/* Takes fd, or -errno. */
static struct tracer_error *image_open_local(int fd, const char *path, struct image **ret)
{
	scoped_fd held = fd;
	struct object *object = object_create(bytes_of_string(path), bytes_of_string(""));
	scoped(image_close_pointee) struct image *image = image_create(local_finder(), object);
	object_put(object);
	if (!object || !image)
		return tracer_error_nomem();
	struct tracer_error *err = image_read_binary(image, take_fd(held));
	if (err)
		return tracer_error_wrap(err, "read the symbols of %s", path);
	*ret = take_ptr(image);
	return NULL;
}

struct tracer_error *image_open_path(const char *path, struct image **ret)
{
	return image_open_local(open_regular(path), path, ret);
}

struct tracer_error *image_open_fd(int fd, const char *path, struct image **ret)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return image_open_local(copy < 0 ? -errno : copy, path, ret);
}

struct tracer_error *image_open_bytes(struct bytes contents, struct image **ret)
{
	scoped(image_close_pointee) struct image *image = image_create(NULL, NULL);
	void *copy = image ? malloc(contents.size + 1) : NULL;
	if (!copy)
		return tracer_error_nomem();
	if (contents.size)
		memcpy(copy, contents.data, contents.size);
	TRY(elf_file_adopt(copy, contents.size, &image->binary));
	*ret = take_ptr(image);
	return NULL;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(image->texts); i++)
		buf_deinit(&image->texts[i]);
	source_lines_deinit(&image->lines);
	ranges_deinit(&image->fdes);
	symtab_deinit(&image->symbols);
	dwarf_cfi_end(image->cfi.eh_frame);
	dwarf_end(image->dwarf);
	dwarf_end(image->shared_dwarf);
	elf_file_close(&image->unpacked);
	elf_file_close(&image->shared_unpacked);
	elf_file_close(&image->mini);
	elf_file_close(&image->shared);
	elf_file_close(&image->debug);
	elf_file_close(&image->binary);
	close_if_open(&image->fd);
	object_put(image->object);
	free(image);
}

const struct elf_file *image_binary(const struct image *image)
{
	return &image->binary;
}

bool image_is_stale(const struct image *image)
{
	const struct stat *then = &image->status;
	struct stat now;
	return image->binary.elf && image->fd >= 0 && !fstat(image->fd, &now) &&
	       (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

const struct elf_file *image_debug_file(struct image *image)
{
	if (first_use(&image->loaded.debug) && image->finder &&
	    !elf_file_has_debug(&image->binary, "info"))
		debug_file_find(image->finder, image->object, &image->binary, &image->debug,
				image->debug_path);
	if (image->debug.elf)
		return &image->debug;
	return elf_file_has_debug(&image->binary, "info") ? &image->binary : NULL;
}

const struct go_table *image_go(struct image *image)
{
	if (first_use(&image->loaded.go))
		go_table_init(&image->go, &image->binary);
	return &image->go;
}

static const struct symtab *image_symtab(struct image *image)
{
	struct symtab *table = &image->symbols;
	if (!first_use(&image->loaded.symbols))
		return table;
	GElf_Shdr header;
	bool stripped =
		!image_debug_file(image) && !elf_file_section(&image->binary, ".symtab", &header);
	if (stripped)
		debug_file_unpack_mini(&image->binary, &image->mini);
	if ((stripped && !symtab_add_go(table, image_go(image))) ||
	    !symtab_add_file(table, &image->binary) || !symtab_add_file(table, &image->debug) ||
	    !symtab_add_file(table, &image->mini) || !symtab_add_stubs(table, &image->binary) ||
	    !symtab_finish(table))
		symtab_deinit(table);
	return table;
}

static Dwarf *dwarf_open(const struct elf_file *file, struct elf_file *unpacked)
{
	zstd_sections_unpack(file, unpacked);
	return dwarf_begin_elf(unpacked->elf ?: file->elf, DWARF_C_READ, NULL);
}

static Dwarf *image_dwarf(struct image *image)
{
	if (!first_use(&image->loaded.dwarf))
		return image->dwarf;
	const struct elf_file *file = image_debug_file(image) ?: &image->binary;
	image->dwarf = dwarf_open(file, &image->unpacked);
	if (!image->dwarf || !image->finder)
		return image->dwarf;
	const char *path = image->debug.elf ? image->debug_path : image->object->path;
	debug_file_find_shared(image->finder, image->object, file, path, &image->shared);
	if (image->shared.elf)
		image->shared_dwarf = dwarf_open(&image->shared, &image->shared_unpacked);
	if (image->shared_dwarf)
		dwarf_setalt(image->dwarf, image->shared_dwarf);
	return image->dwarf;
}

static struct source_lines *image_lines(struct image *image)
{
	if (!first_use(&image->loaded.lines) || !image_debug_file(image) || !image_dwarf(image))
		return &image->lines;
	/* Left without the shared file, libdw would open that path itself, and check no id. */
	if (image->shared_dwarf ||
	    !elf_file_section_bytes(image_debug_file(image), ".gnu_debugaltlink").size)
		source_lines_init(&image->lines, image->dwarf, image->finder, image->object);
	return &image->lines;
}

const struct symbol *image_symbols(struct image *image, size_t *count)
{
	const struct symtab *table = image_symtab(image);
	*count = table->symbols.count;
	return table->symbols.items;
}

static const struct range *image_fde_at(struct image *image, uint64_t address)
{
	if (first_use(&image->loaded.fdes))
		fde_ranges_read(&image->binary, &image->fdes);
	return ranges_find(&image->fdes, address);
}

const struct symbol *image_symbol_at(struct image *image, uint64_t address, bool data)
{
	const struct symbol *symbol = symtab_find(image_symtab(image), address, data);
	if (!symbol || !symbol->size_guessed)
		return symbol;
	/* The guess may have swallowed functions whose symbols were stripped. */
	const struct range *fde = image_fde_at(image, address);
	return fde && fde->start > symbol->address ? NULL : symbol;
}

static bool name_matches(const char *pattern, const char *name)
{
	return !strcmp(pattern, name) || !fnmatch(pattern, name, 0);
}

const struct symbol *image_match(struct image *image, const char *pattern, unsigned kinds,
				 size_t *position)
{
	size_t count;
	const struct symbol *all = image_symbols(image, &count), *best = NULL;
	for (; *position < count && (!best || all[*position].address == best->address);
	     ++*position) {
		const struct symbol *symbol = &all[*position];
		const char *name = symbol->name;
		if (!(symbol->kind & kinds) || strstr(name, ".cold") || strstr(name, ".__part."))
			continue;
		/* A ".part" is entered from its function, which would then count twice. */
		if (name_matches(pattern, name) ||
		    (!strstr(name, ".part.") &&
		     name_matches(pattern, demangle(name, &image->texts[0]))))
			best = symbol;
	}
	return best;
}

bool image_function_at(struct image *image, uint64_t address, uint64_t *start, uint64_t *end)
{
	const struct symbol *symbol = image_symbol_at(image, address, false);
	const struct range *fde = symbol ? NULL : image_fde_at(image, address);
	if (!symbol && !fde)
		return false;
	*start = symbol ? symbol->address : fde->start;
	*end = symbol ? symbol->address + symbol->size : fde->end;
	return true;
}

/* Gives the address of the key, and the one to name. */
static bool image_locate(struct image *image, struct frame_key key, uint64_t *address,
			 uint64_t *named)
{
	uint64_t back = key.flags & FRAME_RETURN ? 1 : 0;
	if (key.flags & FRAME_ADDRESS)
		*named = key.offset - back;
	else if (key.flags & FRAME_DATA)
		*named = key.offset +
			 elf_file_base(image->binary.elf ? &image->binary : &image->debug);
	else if (!elf_file_address(&image->binary, key.offset - back, named))
		return false;
	*address = *named + back;
	return true;
}

/* Nothing for 32-bit code, which a reader would take for 64-bit. */
static struct bytes instruction_at(const struct elf_file *binary, uint64_t address)
{
	uint64_t offset;
	if (binary->is_32bit || !binary->arch || !elf_file_offset(binary, address, &offset))
		return bytes_of_string("");
	struct bytes code = elf_file_bytes(binary, offset, FRAME_CODE_MAX_SIZE);
	code.size = binary->arch->instruction_size(code);
	return code;
}

bool image_describe(struct image *image, struct frame_key key, bool lines,
		    struct frame_description *ret)
{
	struct source_name *names = image->names;
	struct frame_description frame = { .names = names };
	bool data = key.flags & FRAME_DATA;
	uint64_t named, end;
	if (!image_locate(image, key, &frame.address, &named))
		return false;
	if (!data && !(key.flags & FRAME_RETURN))
		frame.code = instruction_at(&image->binary, named);

	struct go_function function;
	if (!data && go_table_find(image_go(image), named, &function)) {
		frame.flags = frame_flags_of_runtime(RUNTIME_GO);
		frame.name_count = go_source(&image->go, &function, named, names);
		if (key.flags & FRAME_RETURN &&
		    go_holds_mutex(&image->go, &function, names[frame.name_count - 1].line))
			frame.flags |= FRAME_HOLDS_MUTEX;
	} else if (lines && !data) {
		frame.name_count = source_lines_find(image_lines(image), named, names);
	}
	if (!frame.name_count)
		names[frame.name_count++] = (struct source_name){ 0 };
	const struct symbol *symbol = image_symbol_at(image, named, data);
	if (symbol) {
		/* Assembly has ".abi0" after its name in the symbol table, which stripping removes.
		 */
		if (frame_flags_runtime(frame.flags) != RUNTIME_GO)
			names[frame.name_count - 1].function = symbol->name;
		frame.function_address = symbol->address;
	} else if (!data) {
		image_function_at(image, named, &frame.function_address, &end);
	}
	for (uint32_t i = 0; i < frame.name_count; i++)
		if (names[i].function)
			names[i].function = demangle(names[i].function, &image->texts[i]);
	*ret = frame;
	return true;
}

bool image_rules(struct image *image, uint64_t offset, struct buf *out)
{
	image->cfi.go = image_go(image);
	if (first_use(&image->loaded.cfi) && image->binary.elf) {
		image->cfi.eh_frame = dwarf_getcfi_elf(image->binary.elf);
		/* Opening DWARF inflates all of it, which a file without this section is spared. */
		if (!image->cfi.go->count &&
		    elf_file_has_debug(image_debug_file(image) ?: &image->binary, "frame"))
			image->cfi.debug_frame = dwarf_getcfi(image_dwarf(image));
		rule_tables_index(&image->cfi);
	}
	return rules_compile(&image->binary, &image->cfi, offset, out);
}
