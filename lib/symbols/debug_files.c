#include "symbols/debug_files.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <stdarg.h>

#include "base/buf.h"
#include "base/shortage.h"
#include "base/util.h"

#define MINI_SIZE_LIMIT (256 * MIB)

struct search {
	struct finder *finder;
	const struct object *object;
	/* What proves a file to be the right one: the build id, or without one the checksum. */
	struct bytes build_id;
	uint32_t checksum;
	bool shared;
	const char *link; /* The name that the binary gives, or NULL. */
	struct elf_file *found;
	char *path;
};

static bool search_accepts(const struct search *search, const struct elf_file *file)
{
	if (!search->build_id.size)
		return lzma_crc32(file->contents.data, file->contents.size, 0) == search->checksum;
	/* A stripped copy has the same build id, and nothing to add. */
	GElf_Shdr header;
	return bytes_equal(file->build_id, search->build_id) &&
	       (search->shared || elf_file_has_debug(file, "info") ||
		elf_file_section(file, ".symtab", &header));
}

static bool search_take(struct search *search, int descriptor)
{
	scoped_fd fd = descriptor;
	if (errno_is_shortage(-fd))
		shortage_note();
	if (fd < 0)
		return false;
	tracer_error_destroy(elf_file_open(fd, search->found));
	if (search->found->elf && !search_accepts(search, search->found))
		elf_file_close(search->found);
	return search->found->elf;
}

__attribute__((format(printf, 2, 3))) static bool search_try(struct search *search, const char *fmt,
							     ...)
{
	va_list args;
	va_start(args, fmt);
	int size = vsnprintf(search->path, PATH_MAX, fmt, args);
	va_end(args);
	struct finder *finder = search->finder;
	return size < PATH_MAX &&
	       search_take(search, finder->open_path(finder, search->object, search->path));
}

static bool search_by_build_id(struct search *search)
{
	char relative[DEBUG_NAME_SIZE];
	return !search->finder->renames && debug_file_name(search->build_id, relative) &&
	       search_try(search, SYSTEM_DEBUG_DIR "/%s", relative);
}

static int directory_size(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? (int)(slash - path) : 0;
}

/* owner is the path of the file that holds the link. */
static bool search_by_link(struct search *search, const char *owner)
{
	const char *link = search->link;
	int size = directory_size(owner);
	if (!link)
		return false;
	if (link[0] == '/')
		return search_try(search, "%s", link);
	return search_try(search, "%.*s/%s", size, owner, link) ||
	       search_try(search, "%.*s/.debug/%s", size, owner, link) ||
	       search_try(search, SYSTEM_DEBUG_DIR "%.*s/%s", size, owner, link);
}

static void search_everywhere(struct search *search, const char *owner)
{
	struct finder *finder = search->finder;
	if (search_by_build_id(search) || search_by_link(search, owner))
		return;
	search->path[0] = 0;
	if (finder->open_by_id && search->build_id.size)
		search_take(search, finder->open_by_id(finder, search->build_id));
}

void debug_file_find(struct finder *finder, const struct object *object,
		     const struct elf_file *binary, struct elf_file *ret, char path[PATH_MAX])
{
	struct search search = {
		.finder = finder,
		.object = object,
		.build_id = binary->elf ? binary->build_id : object_build_id(object),
		.found = ret,
		.path = path,
	};
	path[0] = 0;
	if (binary->elf)
		search.link = dwelf_elf_gnu_debuglink(binary->elf, &search.checksum);
	if (search.build_id.size || search.link)
		search_everywhere(&search, object->path);
}

void debug_file_find_shared(struct finder *finder, const struct object *object,
			    const struct elf_file *debug, const char *debug_path,
			    struct elf_file *ret)
{
	/* A path, a NUL, then the build id. */
	struct bytes link = elf_file_section_bytes(debug, ".gnu_debugaltlink");
	size_t id_start = strnlen((const char *)link.data, link.size) + 1;
	if (id_start >= link.size)
		return;
	char path[PATH_MAX];
	struct search search = {
		.finder = finder,
		.object = object,
		.build_id = { link.data + id_start, MIN(link.size - id_start, BUILD_ID_MAX_SIZE) },
		.shared = true,
		.link = (const char *)link.data,
		.found = ret,
		.path = path,
	};
	search_everywhere(&search, debug_path);
}

void debug_file_unpack_mini(const struct elf_file *binary, struct elf_file *ret)
{
	struct bytes packed = elf_file_section_bytes(binary, ".gnu_debugdata");
	for (size_t room = 8 * packed.size; room && room <= MINI_SIZE_LIMIT; room *= 4) {
		scoped_free unsigned char *data = malloc(room);
		uint64_t memory_limit = MINI_SIZE_LIMIT;
		size_t used = 0, size = 0;
		if (!data)
			return;
		lzma_ret result = lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.data,
							    &used, packed.size, data, &size, room);
		if (result == LZMA_OK)
			tracer_error_destroy(elf_file_adopt(take_ptr(data), size, ret));
		if (result != LZMA_BUF_ERROR)
			return;
	}
}
