#include "sys/installed.h"

#include <libgen.h>

#include "base/util.h"

struct tracer_error *installed_path(const char *name, char **ret)
{
	static const char *const places[] = { ".", "../lib/tracer", "../lib", "../lib64",
					      "../sbin" };
	char executable[PATH_MAX] = "";
	if (readlink("/proc/self/exe", executable, sizeof(executable) - 1) < 0)
		return tracer_error_create(errno, "find %s: read /proc/self/exe", name);
	const char *directory = dirname(executable);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		char path[2 * PATH_MAX];
		snprintf(path, sizeof(path), "%s/%s/%s", directory, places[i], name);
		char *found = realpath(path, NULL);
		if (found) {
			*ret = found;
			return NULL;
		}
	}
	return tracer_error_create(-ENOENT, "%s is not in or beside %s; build or install it again",
				   name, directory);
}
