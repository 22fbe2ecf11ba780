#include "symbols/local_finder.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/util.h"

#define DEFAULT_DOWNLOAD_NS (30 * SEC)
#define LOAD(library, function) ((__typeof__(function) *)dlsym(library, #function))

/* The first of the debug directories to have it. */
static int debug_dirs_open(const struct local_finder *local, const char *name)
{
	int fd = -ENOENT;
	for (char *const *dir = local->debug_dirs.items; fd < 0 && dir && *dir; dir++) {
		char path[PATH_MAX];
		if (snprintf(path, sizeof(path), "%s/%s", *dir, name) < PATH_MAX)
			fd = open_regular(path);
	}
	return fd;
}

static int local_open_object(struct finder *finder, const struct object *object)
{
	const struct local_finder *local = (struct local_finder *)finder;
	if (!strcmp(object->path, KERNEL_OBJECT))
		return local->same_boot ? open_regular("/proc/kallsyms") : -EXDEV;
	if (!strcmp(object->path, VDSO_OBJECT))
		return local->same_boot || object->build_id_size ? open_own_vdso() : -EXDEV;
	if (object_is_perf_map(object) && !local->same_boot)
		return debug_dirs_open(local, basename(object->path));
	if (object->path[0] != '/')
		return -ENOENT;
	scoped_fd fd = open_regular(object->path);
	struct stat status;
	if (fd >= 0 && local->same_boot && !object->build_id_size && object->inode &&
	    (fstat(fd, &status) < 0 || status.st_ino != object->inode))
		return -ESTALE;
	return take_fd(fd);
}

static int local_open_path(struct finder *finder, const struct object *object, const char *path)
{
	return open_regular(path);
}

/*
 * The library calls this about once a second, and gives up if it says so. Newer ones do not until a
 * server has answered, so they also get a limit of their own, in whole seconds.
 */
static uint64_t download_deadline;

static int download_is_late(debuginfod_client *client, long done, long total)
{
	return now_ns() > download_deadline;
}

/* Loaded here, since its thirty libraries would add to the start of every command. */
static void *debuginfod_library(void)
{
	return dlopen(DEBUGINFOD_SONAME, RTLD_LAZY | RTLD_NODELETE);
}

static int local_download(struct local_finder *local, struct bytes build_id)
{
	if (!local->download_ns)
		return -ETIME;
	void *library = debuginfod_library();
	char seconds[24];
	snprintf(seconds, sizeof(seconds), "%ju", (uintmax_t)howmany(local->download_ns, SEC));
	if (!library || setenv(DEBUGINFOD_URLS_ENV_VAR, local->urls, 1) < 0 ||
	    setenv(DEBUGINFOD_MAXTIME_ENV_VAR, seconds, 1) < 0)
		return -ENOSYS;
	debuginfod_client *client = LOAD(library, debuginfod_begin)();
	if (!client)
		return -ENOMEM;
	download_deadline = now_ns() + local->download_ns;
	LOAD(library, debuginfod_set_progressfn)(client, download_is_late);
	int fd = LOAD(library, debuginfod_find_debuginfo)(client, build_id.data, (int)build_id.size,
							  NULL);
	LOAD(library, debuginfod_end)(client);
	local->download_ns = download_deadline - MIN(now_ns(), download_deadline);
	return fd;
}

static int local_open_by_id(struct finder *finder, struct bytes build_id)
{
	struct local_finder *local = (struct local_finder *)finder;
	char name[DEBUG_NAME_SIZE];
	int fd = debug_file_name(build_id, name) ? debug_dirs_open(local, name) : -ENOENT;
	if (fd >= 0)
		return fd;
	const char *path = id_index_find(&local->index, local->debug_dirs.items, build_id);
	if (path)
		return open_regular(path);
	return local->urls ? local_download(local, build_id) : -ENOENT;
}

struct finder *local_finder(void)
{
	static struct local_finder plain = { .finder = { local_open_object, local_open_path } };
	return &plain.finder;
}

static struct tracer_error *local_add_dir(struct local_finder *finder, const char *dir)
{
	scoped_free char *path = realpath(dir, NULL);
	struct stat status;
	if (!path || stat(path, &status) < 0)
		return tracer_error_create(errno, "open the debug directory %s", dir);
	if (!S_ISDIR(status.st_mode))
		return tracer_error_create(-ENOTDIR,
					   "%s is a file: name the directory that holds it", dir);
	/* The zeroed item after it ends the list. */
	size_t count = MAX(finder->debug_dirs.count, 1);
	if (!vec_ensure(&finder->debug_dirs, count + 1))
		return tracer_error_nomem();
	finder->debug_dirs.items[count - 1] = take_ptr(path);
	return NULL;
}

static struct tracer_error *local_add_servers(struct local_finder *finder, const char *urls)
{
	if (!*urls)
		urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	if (!urls || !urls[strspn(urls, " ")])
		return tracer_error_create(-EINVAL, "no debuginfod server is named: give its URL, "
						    "or set " DEBUGINFOD_URLS_ENV_VAR);
	if (!debuginfod_library())
		return tracer_error_create(-ENOENT, "%s: install libdebuginfod1", dlerror());
	finder->urls = strdup(urls);
	return finder->urls ? NULL : tracer_error_nomem();
}

struct tracer_error *local_finder_init(struct local_finder *finder,
				       const struct local_options *options)
{
	*finder = (struct local_finder){
		.finder = { local_open_object, local_open_path, local_open_by_id },
		.same_boot = options->same_boot,
		.download_ns = options->debuginfod_ns ?: DEFAULT_DOWNLOAD_NS,
	};
	for (const char *const *dir = options->debug_dirs; dir && *dir; dir++)
		TRY(local_add_dir(finder, *dir));
	return options->debuginfod ? local_add_servers(finder, options->debuginfod) : NULL;
}

void local_finder_deinit(struct local_finder *finder)
{
	vec_for_each(&finder->debug_dirs, dir)
		free(*dir);
	vec_deinit(&finder->debug_dirs);
	id_index_deinit(&finder->index);
	free(take_ptr(finder->urls));
}
