#include "sys/tracefs.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/util.h"

struct tracer_error *tracefs_open_events(int *ret)
{
	scoped_fd context = fsopen("tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return tracer_error_create(errno,
					   "tracepoints need root and a kernel with tracefs");
	scoped_fd root = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	int events = root < 0 ? -1 : openat(root, "events", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (events < 0)
		return tracer_error_create(errno, "open tracefs");
	*ret = events;
	return NULL;
}
