#include "server/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/util.h"

#define FILE_NAME_SIZE 96

struct tracer_error *store_open(const char *state_dir, const char *name, struct store *ret)
{
	if (mkdir(state_dir, 0700) < 0 && errno != EEXIST)
		return tracer_error_create(errno, "create %s", state_dir);
	scoped_fd parent = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (parent < 0 || (mkdirat(parent, name, 0700) < 0 && errno != EEXIST))
		return tracer_error_create(errno, "create %s/%s", state_dir, name);
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return tracer_error_create(errno, "open %s/%s", state_dir, name);
	*ret = (struct store){ fd, name };
	return NULL;
}

void store_close(struct store *store)
{
	close_if_open(&store->fd);
}

/* In UTC and of fixed width, so that the names sort by age. */
static void name_file(const struct store *store, char name[FILE_NAME_SIZE])
{
	uint64_t now = clock_ns(CLOCK_REALTIME);
	time_t seconds = (time_t)(now / SEC);
	struct tm fields;
	char stamp[32];
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &fields));
	snprintf(name, FILE_NAME_SIZE, "%s-%s.%06uZ.trc", store->name, stamp,
		 (unsigned)(now % SEC / USEC));
}

static struct tracer_error *create_at(const struct store *store, const char *path, int flags,
				      int *ret)
{
	int fd = openat(store->fd, path, flags | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0)
		return tracer_error_create(errno, "create a file for %s", store->name);
	*ret = fd;
	return NULL;
}

struct tracer_error *store_create_file(const struct store *store, int *ret)
{
	char name[FILE_NAME_SIZE];
	name_file(store, name);
	return create_at(store, name, O_CREAT | O_EXCL, ret);
}

struct tracer_error *store_create_unnamed(const struct store *store, int *ret)
{
	return create_at(store, ".", O_TMPFILE, ret);
}

struct tracer_error *store_link_file(const struct store *store, int fd)
{
	char from[32], name[FILE_NAME_SIZE];
	snprintf(from, sizeof(from), "/proc/self/fd/%d", fd);
	name_file(store, name);
	if (linkat(AT_FDCWD, from, store->fd, name, AT_SYMLINK_FOLLOW) < 0)
		return tracer_error_create(errno, "create %s", name);
	return NULL;
}

/* A file that someone has renamed, to keep it, is no longer the store's. */
static int is_trace(const struct dirent *entry)
{
	return !fnmatch("*-????????T??????.??????Z.trc", entry->d_name, 0);
}

struct tracer_error *store_prune(const struct store *store, uint64_t limit, bool in_use,
				 uint64_t *ret)
{
	struct dirent **entries;
	int count = scandirat(store->fd, ".", &entries, is_trace, alphasort);
	if (count < 0)
		return tracer_error_create(errno, "list the files of %s", store->name);
	uint64_t kept = 0, seen = 0;
	int failure = 0;
	for (int i = count - 1; i >= 0; i--) {
		scoped_free struct dirent *entry = entries[i];
		struct stat st;
		if (fstatat(store->fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		seen += (uint64_t)st.st_size;
		bool newest = i == count - 1;
		if (st.st_size ? seen <= limit || !kept : newest && in_use)
			kept += (uint64_t)st.st_size;
		else if (unlinkat(store->fd, entry->d_name, 0) < 0)
			failure = errno;
	}
	free(entries);
	if (failure)
		return tracer_error_create(failure, "delete an old file of %s", store->name);
	*ret = kept;
	return NULL;
}
