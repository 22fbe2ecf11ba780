#include "sys/memfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/util.h"
#include "sys/procfs.h"

#define SEALS (F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

struct tracer_error *memfd_create_sealed(const char *name, struct bytes contents, int *ret)
{
	scoped_fd fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int errnum = fd < 0 ? errno : write_all(fd, contents.data, contents.size);
	if (errnum || fcntl(fd, F_ADD_SEALS, SEALS) < 0)
		return tracer_error_create(errnum ?: errno, "create %s in memory", name);
	*ret = take_fd(fd);
	return NULL;
}

bool memfd_mappings_any(uint32_t pid, bool (*test)(void *arg, const struct memfd_mapping *mapping),
			void *arg)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/maps", procfs_live_thread(pid));
	scoped_file *maps = fopen(path, "re");
	scoped_free char *line = NULL;
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
		struct memfd_mapping mapping = { .name = strchr(line, '/') };
		if (!mapping.name ||
		    strncmp(mapping.name, MEMFD_PATH_PREFIX, strlen(MEMFD_PATH_PREFIX)) != 0 ||
		    sscanf(line, "%" SCNx64 "-%*s %*s %*s %*s %" SCNu64, &mapping.start,
			   &mapping.inode) != 2)
			continue;
		mapping.name += strlen(MEMFD_PATH_PREFIX);
		if (test(arg, &mapping))
			return true;
	}
	return false;
}

static bool mapping_is_of(void *status, const struct memfd_mapping *mapping)
{
	return mapping->inode == ((const struct stat *)status)->st_ino;
}

bool memfd_is_mapped_by(int fd, uint32_t pid)
{
	struct stat status;
	return !fstat(fd, &status) && memfd_mappings_any(pid, mapping_is_of, &status);
}
