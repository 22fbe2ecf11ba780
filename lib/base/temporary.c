#include "base/temporary.h"

#include <fcntl.h>

#include "base/util.h"

struct tracer_error *temporary_open(int *ret)
{
	const char *directory = getenv("TMPDIR") ?: "/var/tmp";
	scoped_free char *path = NULL;
	if (asprintf(&path, "%s/tracectl-XXXXXX", directory) < 0) {
		path = NULL;
		return tracer_error_nomem();
	}
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return tracer_error_create(errno, "create a file in %s (set TMPDIR)", directory);
	unlink(path);
	*ret = fd;
	return NULL;
}
