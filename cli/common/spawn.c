#include "common/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

int spawn_with_streams(const char *path, char *const argv[], const int streams[3], pid_t *ret)
{
	posix_spawn_file_actions_t actions;
	int errnum = posix_spawn_file_actions_init(&actions);
	if (errnum)
		return errnum;
	for (int fd = 0; fd < 3 && !errnum; fd++) {
		if (streams[fd] == STREAM_NULL)
			errnum = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR,
								  0);
		else if (streams[fd] != STREAM_KEPT)
			errnum = posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
	}
	errnum = errnum ?: posix_spawn(ret, path, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return errnum;
}
