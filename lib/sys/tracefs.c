#include "sys/tracefs.h"

#include <sys/mount.h>

#include "base/util.h"

struct tracer_error *tracefs_open(int *ret)
{
	scoped_fd context = fsopen("tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return tracer_error_create(
			errno, "tracepoints and probes need root and a kernel with tracefs");
	int root = fsmount(context, FSMOUNT_CLOEXEC, 0);
	if (root < 0)
		return tracer_error_create(errno, "mount tracefs");
	*ret = root;
	return NULL;
}
