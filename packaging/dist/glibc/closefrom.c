/* posix_spawn_file_actions_addclosefrom_np(), of glibc 2.34. */
#include <dirent.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>

#include "fallback.h"

/* Closes what is open now, and so misses what another thread opens before the spawn. */
FALLBACK(int, posix_spawn_file_actions_addclosefrom_np, posix_spawn_file_actions_t *actions,
	 int first)
{
	if (NATIVE(posix_spawn_file_actions_addclosefrom_np))
		return NATIVE(posix_spawn_file_actions_addclosefrom_np)(actions, first);
	DIR *directory = opendir("/proc/self/fd");
	if (!directory)
		return errno;
	int result = 0;
	for (const struct dirent *entry; !result && (entry = readdir(directory));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd >= first && fd != dirfd(directory))
			result = posix_spawn_file_actions_addclose(actions, fd);
	}
	closedir(directory);
	return result;
}
