/* A process's memory and mappings. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/io.h"
#include "inject/state.h"
#include "sys/procfs.h"

#define MAPS_SIZE_LIMIT (64 * MIB)
#define LOWEST_ADDRESS (1 * MIB)
#define STACK_MARGIN (64 * MIB)
#define MOST_STACK_REACH (64 * GIB)

struct tracer_error *inject_open(uint32_t pid, struct inject **ret)
{
	scoped(inject_close_pointee) struct inject *inject = calloc(1, sizeof(*inject));
	if (!inject)
		return tracer_error_nomem();
	inject->pid = pid;
	inject->memory = -1;
	TRY(procfs_lock_memory(pid, &inject->memory));
	TRY(inject_maps_reload(inject));
	struct rlimit stack = { 0 };
	prlimit((pid_t)pid, RLIMIT_STACK, NULL, &stack);
	inject->ceiling = procfs_stat_field(pid, STAT_STACK_START);
	inject->ceiling -=
		MIN(inject->ceiling, STACK_MARGIN + MIN(stack.rlim_cur, MOST_STACK_REACH));
	*ret = take_ptr(inject);
	return NULL;
}

void inject_close(struct inject *inject)
{
	if (!inject)
		return;
	close_if_open(&inject->memory);
	buf_deinit(&inject->maps_text);
	vec_deinit(&inject->maps);
	free(inject);
}

uint32_t inject_pid(const struct inject *inject)
{
	return inject->pid;
}

const inject_mappings *inject_maps(const struct inject *inject)
{
	return &inject->maps;
}

struct tracer_error *inject_maps_reload(struct inject *inject)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/maps", inject->pid);
	inject->maps.count = inject->maps_text.size = 0;
	struct tracer_error *err =
		read_file_at(AT_FDCWD, path, MAPS_SIZE_LIMIT, &inject->maps_text);
	if (err && tracer_error_errno(err) != ENOENT)
		return err;
	/* A process that has gone has no file, and one that is going an empty one. */
	tracer_error_destroy(err);
	if (!inject->maps_text.size)
		return tracer_error_create(ESRCH, "read its mappings");
	char *rest = (char *)inject->maps_text.data;
	for (char *line; (line = strsep(&rest, "\n"));) {
		struct inject_mapping mapping;
		char rights[5];
		int used = 0;
		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n",
			   &mapping.start, &mapping.end, rights, &mapping.offset, &mapping.inode,
			   &used) != 5)
			continue;
		mapping.prot = (rights[0] == 'r' ? PROT_READ : 0) |
			       (rights[1] == 'w' ? PROT_WRITE : 0) |
			       (rights[2] == 'x' ? PROT_EXEC : 0);
		mapping.path = line + used;
		if (!vec_push(&inject->maps, mapping))
			return tracer_error_nomem();
	}
	return NULL;
}

const struct inject_mapping *inject_maps_find(const struct inject *inject, const char *prefix)
{
	vec_for_each(&inject->maps, mapping)
		if (!strncmp(mapping->path, prefix, strlen(prefix)))
			return mapping;
	return NULL;
}

/* The first that ends above the address, or NULL. */
static const struct inject_mapping *mapping_from(const struct inject *inject, uint64_t address)
{
	size_t low = 0, high = inject->maps.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (inject->maps.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < inject->maps.count ? &inject->maps.items[low] : NULL;
}

const struct inject_mapping *inject_maps_at(const struct inject *inject, uint64_t address)
{
	const struct inject_mapping *mapping = mapping_from(inject, address);
	return mapping && mapping->start <= address ? mapping : NULL;
}

bool inject_range_is_free(const struct inject *inject, uint64_t start, uint64_t size)
{
	const struct inject_mapping *next = mapping_from(inject, start);
	return start >= LOWEST_ADDRESS && start < inject->ceiling &&
	       size <= inject->ceiling - start && (!next || start + size <= next->start);
}

static int open_if_inode(const char *path, uint64_t inode)
{
	/* The process chooses the path, which might lead to a device or a FIFO. */
	struct stat status;
	scoped_fd handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (inode && status.st_ino != inode))
		return -1;
	char link[32];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	return open(link, O_RDONLY | O_CLOEXEC);
}

int inject_mapping_open(const struct inject *inject, const struct inject_mapping *mapping)
{
	char path[PATH_MAX + 64];
	/* Only root may follow these links. */
	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, inject->pid,
		 mapping->start, mapping->end);
	int fd = open_if_inode(path, 0);
	if (fd >= 0 || !mapping->inode)
		return fd;
	snprintf(path, sizeof(path), "/proc/%u/root%s", inject->pid, mapping->path);
	fd = open_if_inode(path, mapping->inode);
	return fd >= 0 ? fd : open_if_inode(mapping->path, mapping->inode);
}

/* Nothing is transferred, without an error, once the process has exited or exec'd. */
static struct tracer_error *transfer_check(ssize_t done, size_t size, const char *verb,
					   uint64_t address)
{
	if (done == (ssize_t)size)
		return NULL;
	int errnum = done < 0 ? errno : done ? EIO : ESRCH;
	return tracer_error_create(errnum, "%s its memory at %#" PRIx64, verb, address);
}

struct tracer_error *inject_read(struct inject *inject, uint64_t address, void *ret, size_t size)
{
	return transfer_check(pread(inject->memory, ret, size, (off_t)address), size, "read",
			      address);
}

struct tracer_error *inject_write(struct inject *inject, uint64_t address, const void *data,
				  size_t size)
{
	return transfer_check(pwrite(inject->memory, data, size, (off_t)address), size, "write",
			      address);
}
