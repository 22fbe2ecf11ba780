#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "insn/stepper/stepper.h"
#include "symbols/image.h"

#define MAPS_LIMIT (64 * MIB)

struct code_mapping {
	uint64_t start, end, offset;
	const char *path;
};

/* False unless the line is of code from a file. */
static bool mapping_parse(char *line, struct code_mapping *ret)
{
	ret->start = strtoull(line, &line, 16);
	ret->end = strtoull(line + 1, &line, 16);
	if (strlen(line) < sizeof(" r-xp") || line[3] != 'x')
		return false;
	ret->offset = strtoull(line + sizeof(" r-xp"), &line, 16);
	ret->path = strchr(line, '/');
	return ret->path;
}

/* Only root may use map_files, which also reaches a file that has been replaced. */
static int mapping_open(uint32_t pid, const struct code_mapping *mapping)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
		 mapping->end);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	snprintf(path, sizeof(path), "/proc/%u/root%s", pid, mapping->path);
	return fd >= 0 ? fd : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool entry_find_next(struct image *image, const char *pattern, size_t *position, uint64_t *ret)
{
	const struct symbol *symbol;
	while ((symbol = image_match(image, pattern, SYMBOL_FUNCTION | SYMBOL_LABEL, position)))
		if (elf_file_offset(image_binary(image), symbol->address, ret))
			return true;
	return false;
}

/* Counts past the limit. A file that cannot be read has no functions. */
static void mapping_search(uint32_t pid, const struct code_mapping *mapping, const char *pattern,
			   struct stepper_entries *entries)
{
	scoped_fd fd = mapping_open(pid, mapping);
	scoped(image_close_pointee) struct image *image = NULL;
	if (fd >= 0)
		tracer_error_destroy(image_open_fd(fd, mapping->path, &image));
	size_t position = 0;
	for (uint64_t offset; image && entry_find_next(image, pattern, &position, &offset);) {
		if (offset - mapping->offset >= mapping->end - mapping->start)
			continue;
		if (entries->count < STEPPER_ENTRY_LIMIT)
			entries->addresses[entries->count] =
				mapping->start + offset - mapping->offset;
		entries->count++;
	}
}

struct tracer_error *stepper_find_entries(uint32_t pid, const char *pattern,
					  struct stepper_entries *ret)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "/proc/%u/maps", pid);
	scoped(buf_deinit) struct buf maps = { 0 };
	TRY(read_file_at(AT_FDCWD, path, MAPS_LIMIT, &maps));

	struct stepper_entries entries = { 0 };
	struct code_mapping mapping;
	for (char *rest = (char *)maps.data, *line; (line = strsep(&rest, "\n")) && *line;)
		if (mapping_parse(line, &mapping))
			mapping_search(pid, &mapping, pattern, &entries);
	if (!entries.count)
		return tracer_error_create(-ENOENT,
					   "process %u has no function \"%s\" to wait for; it "
					   "needs a symbol, and must not have been inlined",
					   pid, pattern);
	if (entries.count > STEPPER_ENTRY_LIMIT)
		return tracer_error_create(-E2BIG,
					   "\"%s\" matches %zu functions of process %u; with -p, "
					   "--within can wait for at most %d",
					   pattern, entries.count, pid, STEPPER_ENTRY_LIMIT);
	*ret = entries;
	return NULL;
}
