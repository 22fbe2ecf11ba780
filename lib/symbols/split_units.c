/*
 * libdw opens a .dwo file by itself and takes none from its caller. But the path is one in the
 * target's file system, and a symbol reader may open nothing. So the program has an open() of its
 * own, which asks the finder while libdw is looking.
 */
#undef _FORTIFY_SOURCE
#include "symbols/split_units.h"

#include <dwarf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#include "base/util.h"

struct search {
	struct finder *finder;
	const struct object *object;
};

static __thread const struct search *searching;

/* Where the build left it, or else beside the object. libdw checks that it is the unit's. */
static int search_open(const struct search *search, const char *path)
{
	struct finder *finder = search->finder;
	const char *object = search->object->path, *slash = strrchr(object, '/');
	char beside[PATH_MAX];
	int fd = finder->open_path(finder, search->object, path);
	if (fd < 0 && slash &&
	    snprintf(beside, sizeof(beside), "%.*s/%s", (int)(slash - object), object,
		     basename(path)) < PATH_MAX)
		fd = finder->open_path(finder, search->object, beside);
	return MAX(fd, -1);
}

int open(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	mode_t mode =
		flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
	va_end(rest);
	const struct search *search = take_ptr(searching);
	int fd = search ? search_open(search, path) : openat(AT_FDCWD, path, flags, mode);
	searching = search;
	return fd;
}

bool split_unit_find(struct finder *finder, const struct object *object, Dwarf_Die *skeleton,
		     Dwarf_Die *ret)
{
	uint8_t type;
	if (!finder || dwarf_cu_info(skeleton->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) ||
	    type != DW_UT_skeleton)
		return false;
	const struct search search = { finder, object };
	searching = &search;
	int failed = dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, ret, NULL, NULL, NULL);
	searching = NULL;
	return !failed && ret->addr;
}
