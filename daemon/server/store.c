#include "server/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "base/vec.h"

#define FILE_NAME_SIZE 96
#define FILE_LIMIT 10000 /* The supervisor looks at each one, and serves nobody meanwhile. */
#define DATE_FORMAT "%Y%m%dT%H%M%S."
#define STAMPS_PER_SECOND (SEC / USEC)
/* Not st_blocks, which includes what a file system has allocated ahead of a growing file. */
#define DISK_BLOCK_SIZE (4 * KIB)

typedef VEC(uint64_t) stamp_list;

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

/* A file is known by its stamp: the microseconds since 1970 that its name spells in UTC. */
static void stamp_to_name(const struct store *store, uint64_t stamp, char name[FILE_NAME_SIZE])
{
	time_t seconds = (time_t)(stamp / STAMPS_PER_SECOND);
	struct tm fields;
	char date[32];
	strftime(date, sizeof(date), DATE_FORMAT, gmtime_r(&seconds, &fields));
	snprintf(name, FILE_NAME_SIZE, "%s-%s%06uZ.trc", store->name, date,
		 (unsigned)(stamp % STAMPS_PER_SECOND));
}

/* False for a name that the store did not give: that of a file renamed to keep it, say. */
static bool stamp_from_name(const struct store *store, const char *name, uint64_t *ret)
{
	const char *dash = strrchr(name, '-');
	struct tm fields = { 0 };
	const char *fraction = dash ? strptime(dash + 1, DATE_FORMAT, &fields) : NULL;
	if (!fraction)
		return false;
	*ret = (uint64_t)timegm(&fields) * STAMPS_PER_SECOND + strtoul(fraction, NULL, 10);
	char ours[FILE_NAME_SIZE];
	stamp_to_name(store, *ret, ours);
	return !strcmp(name, ours);
}

static int newest_first(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
	return (left < right) - (left > right);
}

DEFINE_GUARD(DIR, closedir)

static struct tracer_error *store_list(const struct store *store, stamp_list *stamps)
{
	scoped_fd fd = openat(store->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	scoped(closedir_pointee) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (!directory)
		return tracer_error_create(errno, "list the files of %s", store->name);
	(void)take_fd(fd);
	uint64_t stamp;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (stamp_from_name(store, entry->d_name, &stamp) && !vec_push(stamps, stamp))
			return tracer_error_nomem();
	vec_sort(stamps, newest_first);
	return NULL;
}

/* Later than all others even if the clock was set back, or it would be the first to be deleted. */
static struct tracer_error *name_next_file(const struct store *store, char name[FILE_NAME_SIZE])
{
	scoped_vec stamp_list stamps = { 0 };
	TRY(store_list(store, &stamps));
	uint64_t now = clock_ns(CLOCK_REALTIME) / USEC;
	stamp_to_name(store, stamps.count ? MAX(now, stamps.items[0] + 1) : now, name);
	return NULL;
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
	TRY(name_next_file(store, name));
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
	TRY(name_next_file(store, name));
	if (linkat(AT_FDCWD, from, store->fd, name, AT_SYMLINK_FOLLOW) < 0)
		return tracer_error_create(errno, "create %s", name);
	return NULL;
}

struct tracer_error *store_prune(const struct store *store, uint64_t limit, bool in_use,
				 uint64_t *ret)
{
	scoped_vec stamp_list stamps = { 0 };
	TRY(store_list(store, &stamps));
	uint64_t kept = 0, seen = 0;
	int failure = 0;
	for (size_t i = 0; i < stamps.count; i++) {
		char name[FILE_NAME_SIZE];
		stamp_to_name(store, stamps.items[i], name);
		struct stat st;
		if (fstatat(store->fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		uint64_t size = ALIGN_UP((uint64_t)st.st_size, DISK_BLOCK_SIZE);
		seen += size;
		if (size ? (seen <= limit && i < FILE_LIMIT) || !kept : !i && in_use)
			kept += size;
		else if (unlinkat(store->fd, name, 0) < 0)
			failure = errno;
	}
	if (failure)
		return tracer_error_create(failure, "delete an old file of %s", store->name);
	*ret = kept;
	return NULL;
}
