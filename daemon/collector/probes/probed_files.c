#include "collector/probes/probed_files.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "wire/probe_sites.h"

#define SITELESS_LIMIT 1024

/* Without st_ctim, which a rename or a removal sets too. */
static uint64_t file_key(const struct stat *status)
{
	uint64_t key = hash_number(hash_number(status->st_dev) ^ status->st_ino);
	key = hash_number(key ^ (uint64_t)status->st_size);
	return hash_number(key ^ nanoseconds_of(status->st_mtim));
}

static void file_destroy(struct probed_files *files, struct probed_file *file)
{
	if (!file)
		return;
	site_groups_deinit(&file->groups, &files->setup);
	close_if_open(&file->fd);
	vec_deinit(&file->plan);
	free(file->is_grouped);
	free(file);
}

static void key_forget(struct probed_files *files, uint64_t key)
{
	file_destroy(files, map_get(&files->files, key));
	map_remove(&files->files, key);
}

/* No process refers to those, and one that is mapped again is only asked about again. */
static void siteless_forget(struct probed_files *files)
{
	scoped_vec VEC(uint64_t) keys = { 0 };
	map_for_each(&files->files, entry) {
		const struct probed_file *file = entry->pointer;
		if (file && file->fd < 0 && !vec_push(&keys, entry->key))
			break;
	}
	vec_for_each(&keys, key)
		key_forget(files, *key);
	files->kept = files->files.count;
}

/* Moves them from the plan to BPF, where they stay until the recording ends. */
static struct tracer_error *constants_take(struct probed_files *files, probe_plan *plan)
{
	size_t kept = 0;
	vec_for_each(plan, site) {
		__u64 key = site_constant_key(site->offset);
		if (site->program != PROBE_CONSTANT)
			plan->items[kept++] = *site;
		else if (bpf_map_update_elem(files->setup.cookies_fd, &key, &site->cookie, BPF_ANY))
			return tracer_error_create(errno, "note where a probe's arguments are");
	}
	plan->count = kept;
	return NULL;
}

static struct tracer_error *file_probe(struct probed_files *files, struct probed_file *file, int fd)
{
	scoped_vec probe_plan plan = { 0 };
	TRY(probe_plan_request(files->channel, fd, &plan));
	TRY(constants_take(files, &plan));
	if (!plan.count)
		return NULL;
	if ((file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return tracer_error_create(errno, "keep the file open");
	if (!(file->is_grouped = calloc(plan.count, sizeof(bool))))
		return tracer_error_nomem();
	file->site_count = plan.count;
	file->plan = plan;
	plan = (probe_plan){ 0 };
	return NULL;
}

struct tracer_error *probed_files_get(struct probed_files *files, int fd, struct probed_file **ret)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return tracer_error_create(errno, "stat");
	if (files->files.count >= files->kept + SITELESS_LIMIT)
		siteless_forget(files);
	uint64_t key = file_key(&status);
	const struct probed_file *known = map_get(&files->files, key);
	/* One that was not kept open may have passed its inode on. */
	if (known && known->fd < 0 && known->change_time != nanoseconds_of(status.st_ctim))
		key_forget(files, key);
	struct map_entry *entry = map_insert(&files->files, key);
	if (entry && entry->pointer) {
		*ret = entry->pointer;
		return NULL;
	}
	struct probed_file *file = entry ? calloc(1, sizeof(*file)) : NULL;
	if (!file)
		return tracer_error_nomem();
	*ret = entry->pointer = file;
	file->fd = -1;
	file->change_time = nanoseconds_of(status.st_ctim);
	return file_probe(files, file, fd);
}

bool probed_files_know(const struct probed_files *files, int fd)
{
	struct stat status;
	return !fstat(fd, &status) && map_find(&files->files, file_key(&status));
}

struct probed_file *probed_files_find_outdated(const struct probed_files *files)
{
	map_for_each(&files->files, entry) {
		struct probed_file *file = entry->pointer;
		struct stat status;
		if (file && file->fd >= 0 && !fstat(file->fd, &status) &&
		    (file_key(&status) != entry->key || (!status.st_nlink && !file->users)))
			return file;
	}
	return NULL;
}

void probed_files_forget(struct probed_files *files, struct probed_file *file)
{
	map_for_each(&files->files, entry) {
		if (entry->pointer == file) {
			key_forget(files, entry->key);
			return;
		}
	}
}

void probed_files_deinit(struct probed_files *files)
{
	map_for_each(&files->files, entry)
		file_destroy(files, entry->pointer);
	map_deinit(&files->files);
}

/* Opens nothing but a regular file: opening a device can have effects. */
static int regular_open(const char *path)
{
	struct stat status;
	scoped_fd handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
		return -1;
	char self[32];
	snprintf(self, sizeof(self), "/proc/self/fd/%d", handle);
	return open(self, O_RDONLY | O_CLOEXEC);
}

static int range_open(uint32_t pid, uint64_t start, uint64_t end)
{
	char path[96];
	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
	return regular_open(path);
}

/*
 * The mapping may have been split or joined since its record, so whatever code is there now is
 * taken. A record that has a build id has no inode, and two copies of a file share that id.
 */
int mapping_open(uint32_t pid, const struct event_mapping *mapping)
{
	/* Reading all the maps for each of them would take quadratic time. */
	int fd = range_open(pid, mapping->start, mapping->start + mapping->size);
	if (fd >= 0)
		return fd;
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/maps", pid);
	scoped_file *maps = fopen(path, "re");
	scoped_free char *line = NULL;
	size_t capacity = 0;
	while (maps && getline(&line, &capacity, maps) > 0) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
		if (end <= mapping->start || start >= mapping->start + mapping->size ||
		    rest[strlen(" rw")] != 'x')
			continue;
		return range_open(pid, start, end);
	}
	return -1;
}
