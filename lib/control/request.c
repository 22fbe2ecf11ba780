#include "control/request.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/vfs.h>

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct tracer_error *recording_name_check(const char *name)
{
	bool valid = isalnum((unsigned char)*name) && strlen(name) <= RECORDING_NAME_LIMIT;
	for (const char *c = name; valid && *c; c++)
		valid = isalnum((unsigned char)*c) || strchr("._-", *c);
	if (valid)
		return NULL;
	return tracer_error_create(-EINVAL,
				   "a recording's name is 1 to %d letters, digits, '.', '_' and "
				   "'-', and starts with a letter or digit",
				   RECORDING_NAME_LIMIT);
}

/* Gives -1 unless the path is a directory of the unified hierarchy. */
static int cgroup_open_at(int dir_fd, const char *path)
{
	scoped_fd fd = openat(dir_fd, path, DIRECTORY_FLAGS);
	struct statfs fs;
	return fd >= 0 && !fstatfs(fd, &fs) && fs.f_type == CGROUP2_SUPER_MAGIC ? take_fd(fd) : -1;
}

/* A hybrid system mounts the unified hierarchy beside the old ones. */
static int cgroup_open_root(void)
{
	int fd = cgroup_open_at(AT_FDCWD, "/sys/fs/cgroup");
	return fd >= 0 ? fd : cgroup_open_at(AT_FDCWD, "/sys/fs/cgroup/unified");
}

/* Takes a path in the file system, or one as /proc/PID/cgroup shows it. */
static int cgroup_open(const char *path)
{
	int fd = cgroup_open_at(AT_FDCWD, path);
	if (fd >= 0)
		return fd;
	scoped_fd root = cgroup_open_root();
	return cgroup_open_at(root, strcmp(path, "/") ? path + strspn(path, "/") : ".");
}

DEFINE_GUARD(DIR, closedir)

/* systemd names a unit's cgroup after the unit, and nests it in slices alone. */
static int unit_find(int slice_fd, const char *unit)
{
	int fd = cgroup_open_at(slice_fd, unit);
	if (fd >= 0)
		return fd;
	scoped_fd listed = openat(slice_fd, ".", DIRECTORY_FLAGS);
	scoped(closedir_pointee) DIR *slice = fdopendir(listed);
	if (slice)
		take_fd(listed);
	for (struct dirent *entry; slice && fd < 0 && (entry = readdir(slice));) {
		if (fnmatch("*.slice", entry->d_name, 0))
			continue;
		scoped_fd inner = cgroup_open_at(slice_fd, entry->d_name);
		fd = unit_find(inner, unit);
	}
	return fd;
}

static int unit_open(const char *name)
{
	if (!*name || *name == '.' || strchr(name, '/'))
		return -1;
	char service[NAME_MAX + 1];
	snprintf(service, sizeof(service), "%s.service", name);
	scoped_fd root = cgroup_open_root();
	int fd = unit_find(root, service);
	return fd >= 0 || !strchr(name, '.') ? fd : unit_find(root, name);
}

struct tracer_error *request_add_cgroup(struct message *request, const json_t *options)
{
	const char *path = json_string_value(json_object_get(options, "cgroup"));
	const char *unit = json_string_value(json_object_get(options, "unit"));
	if (!path && !unit)
		return NULL;
	scoped_fd fd = path ? cgroup_open(path) : unit_open(unit);
	if (fd >= 0)
		return message_add_fd(request, "cgroup", fd);
	if (path)
		return tracer_error_create(
			-ENOENT, "no cgroup (v2) %s; /proc/PID/cgroup shows a process's", path);
	return tracer_error_create(
		-ENOENT, "no unit %s is running; `systemctl list-units` shows those that are",
		unit);
}

struct tracer_error *socket_address(const char *path, struct sockaddr_un *ret)
{
	if (!*path || strlen(path) >= sizeof(ret->sun_path))
		return tracer_error_create(-ENAMETOOLONG,
					   "a socket's path has 1 to %zu bytes, unlike \"%s\"",
					   sizeof(ret->sun_path) - 1, path);
	*ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(ret->sun_path, path, strlen(path));
	return NULL;
}
