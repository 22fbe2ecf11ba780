#include "collector/probes/changed_code.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "arch/patching.h"
#include "base/io.h"
#include "base/util.h"
#include "wire/call_hook.h"

#define MAPS_SIZE_LIMIT (64 * MIB)
#define LOCK_PATIENCE_NS (3 * SEC)
#define LOCK_RETRY_US 1000
#define LOOK_BACK 64 /* From a site that is in no known function. */

/* One mapping of the file. */
struct comparison {
	int file, memory;
	uint64_t start, end, offset;
	struct buf stored, present;
};

static void comparison_deinit(struct comparison *comparison)
{
	close_if_open(&comparison->memory);
	buf_deinit(&comparison->stored);
	buf_deinit(&comparison->present);
}

static bool maps_read(uint32_t pid, struct buf *maps)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/maps", pid);
	tracer_error_destroy(read_file_at(AT_FDCWD, path, MAPS_SIZE_LIMIT, maps));
	return maps->size && strstr((const char *)maps->data, OWN_MAPPING_PREFIX);
}

bool process_may_be_patched(uint32_t pid)
{
	scoped(buf_deinit) struct buf maps = { 0 };
	return patch_isa_native() && maps_read(pid, &maps);
}

static int memory_open(uint32_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/mem", pid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* The lock that inject_open() takes. */
int patchers_exclude(uint32_t pid)
{
	int memory = pid && patch_isa_native() ? memory_open(pid) : -1;
	uint64_t deadline = now_ns() + LOCK_PATIENCE_NS;
	while (memory >= 0 && flock(memory, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
	       now_ns() < deadline)
		usleep(LOCK_RETRY_US);
	return memory;
}

static bool bytes_read(int fd, uint64_t offset, size_t size, struct buf *ret)
{
	return buf_reserve(ret, size) && pread(fd, ret->data, size, (off_t)offset) == (ssize_t)size;
}

/* A site of a function goes with all of it. Any other does if a patch covers it. */
static bool site_is_changed(struct comparison *comparison, const struct probe_site *site)
{
	const struct patch_isa *isa = patch_isa_native();
	uint64_t mapped_end = comparison->offset + (comparison->end - comparison->start);
	if (site->offset < comparison->offset || site->offset >= mapped_end)
		return false;
	uint64_t first = site->function_size ? site->function_offset
					     : site->offset - MIN(site->offset, LOOK_BACK);
	uint64_t end = site->function_size ? first + site->function_size : site->offset + 1;
	first = MIN(MAX(first, comparison->offset), site->offset);
	size_t size = MAX(MIN(end, mapped_end), site->offset + 1) - first;
	if (!bytes_read(comparison->file, first, size, &comparison->stored) ||
	    !bytes_read(comparison->memory, comparison->start + first - comparison->offset, size,
			&comparison->present))
		return true;
	for (size_t at = 0; at < size; at++) {
		unsigned char byte = comparison->present.data[at];
		if (byte == comparison->stored.data[at] || byte == isa->breakpoint)
			continue;
		if (site->function_size || at + isa->patch_size >= size)
			return true;
		at += isa->patch_size - 1;
	}
	return false;
}

/* An overlay's device is not that of the file under it. */
static bool maps_file(uint32_t pid, const struct comparison *comparison, const struct stat *file)
{
	char path[96];
	struct stat mapped;
	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid,
		 comparison->start, comparison->end);
	return !stat(path, &mapped) && mapped.st_ino == file->st_ino &&
	       mapped.st_size == file->st_size;
}

void changed_sites_find(int file_fd, const probe_plan *sites, uint32_t pid, bool *changed)
{
	scoped(buf_deinit) struct buf maps = { 0 };
	struct stat file;
	if (!patch_isa_native() || !maps_read(pid, &maps) || fstat(file_fd, &file) < 0)
		return;
	scoped(comparison_deinit) struct comparison comparison = { file_fd, memory_open(pid) };
	char *rest = (char *)maps.data;
	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		comparison.start = strtoull(line, &line, 16);
		comparison.end = strtoull(line + 1, &line, 16);
		comparison.offset = strtoull(line + strlen(" r-xp"), NULL, 16);
		if (line[strlen(" r-")] != 'x' || !maps_file(pid, &comparison, &file))
			continue;
		for (size_t i = 0; i < sites->count; i++)
			changed[i] |= site_is_changed(&comparison, &sites->items[i]);
	}
}
