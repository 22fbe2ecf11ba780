#include "sys/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mount.h>

#include "base/io.h"
#include "base/util.h"

#define LOCK_PATIENCE_NS (5 * SEC)
#define PROC_PATH_SIZE 64

static struct tracer_error *list_ids(const char *path, struct id_list *list)
{
	DIR *tasks = opendir(path);
	if (!tasks)
		return errno == ENOENT ? NULL : tracer_error_create(errno, "open %s", path);
	bool stored = true;
	for (struct dirent *entry; stored && (entry = readdir(tasks));)
		if (isdigit((unsigned char)*entry->d_name))
			stored = vec_push(&list->ids, (uint32_t)strtoul(entry->d_name, NULL, 10));
	closedir(tasks);
	return stored ? NULL : tracer_error_nomem();
}

struct tracer_error *procfs_processes(struct id_list *list)
{
	return list_ids("/proc", list);
}

struct tracer_error *procfs_threads(uint32_t tid, struct id_list *list)
{
	char path[PROC_PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/%u/task", tid);
	return list_ids(path, list);
}

struct tracer_error *procfs_children(uint32_t pid, struct id_list *list)
{
	scoped_vec struct id_list threads = { 0 };
	TRY(procfs_threads(pid, &threads));
	vec_for_each(&threads.ids, tid) {
		char path[PROC_PATH_SIZE];
		snprintf(path, sizeof(path), "/proc/%u/task/%u/children", pid, *tid);
		scoped(buf_deinit) struct buf text = { 0 };
		struct tracer_error *gone = read_file_at(AT_FDCWD, path, MIB, &text);
		char *next = gone ? "" : (char *)text.data;
		tracer_error_destroy(gone);
		for (long child; (child = strtol(next, &next, 10)) > 0;)
			if (!vec_push(&list->ids, (uint32_t)child))
				return tracer_error_nomem();
	}
	return NULL;
}

static uint32_t read_id(const char *path, const char *key, size_t index)
{
	scoped(buf_deinit) struct buf text = { 0 };
	struct tracer_error *err = read_file_at(AT_FDCWD, path, MIB, &text);
	if (err) {
		tracer_error_destroy(err);
		return 0;
	}
	char label[32];
	int size = snprintf(label, sizeof(label), "\n%s:", key);
	char *next = strstr((char *)text.data, label);
	if (!next)
		return 0;
	next += size;
	/* Past the line's end comes a key, where strtol() stays and gives 0. */
	long id = strtol(next, &next, 10);
	while (index--)
		id = strtol(next, &next, 10);
	return (uint32_t)MAX(id, 0);
}

uint32_t procfs_status_id(uint32_t tid, const char *key, size_t index)
{
	char path[PROC_PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/%u/status", tid);
	return read_id(path, key, index);
}

uint64_t procfs_stat_field(uint32_t pid, enum stat_field field)
{
	char path[PROC_PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/%u/stat", pid);
	scoped(buf_deinit) struct buf text = { 0 };
	tracer_error_destroy(read_file_at(AT_FDCWD, path, MIB, &text));
	/* The second field is the name, which may have spaces and parentheses. */
	const char *next = text.size ? strrchr((char *)text.data, ')') : NULL;
	for (unsigned number = 2; next && number < field; number++)
		next = strchr(next + 1, ' ');
	if (next && field == STAT_STATE)
		return (unsigned char)next[1];
	return next ? strtoull(next, NULL, 10) : 0;
}

uint32_t procfs_live_thread(uint32_t pid)
{
	scoped_vec struct id_list threads = { 0 };
	if (!procfs_stat_field(pid, STAT_MEMORY_SIZE))
		tracer_error_destroy(procfs_threads(pid, &threads));
	vec_for_each(&threads.ids, tid)
		if (procfs_stat_field(*tid, STAT_MEMORY_SIZE))
			return *tid;
	return pid;
}

uint32_t procfs_pidfd_pid(int fd)
{
	char path[PROC_PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	return read_id(path, "Pid", 0);
}

uint32_t procfs_parent(uint32_t pid)
{
	return procfs_status_id(pid, "PPid", 0);
}

uint32_t procfs_self(void)
{
	return read_id("/proc/self/status", "Tgid", 0);
}

struct tracer_error *procfs_make_own(void)
{
	/* NSpid starts with the number in the namespace of this /proc, and ends with our own. */
	if (procfs_self() == (uint32_t)getpid() && !read_id("/proc/self/status", "NSpid", 1))
		return NULL;
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
	    mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return tracer_error_create(
			-ENOTSUP, "/proc is not this pid namespace's, and another cannot be "
				  "mounted (%m); use unshare --mount-proc");
	return NULL;
}

struct tracer_error *procfs_lock_memory(uint32_t pid, int *ret)
{
	char path[PROC_PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/%u/mem", pid);
	scoped_fd memory = open(path, O_RDWR | O_CLOEXEC);
	if (memory < 0)
		return tracer_error_create(errno == ENOENT ? ESRCH : errno, "open its memory");
	uint64_t deadline = now_ns() + LOCK_PATIENCE_NS;
	while (flock(memory, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK || now_ns() > deadline)
			return tracer_error_create(errno, "wait for another recording to attach");
		usleep(1000);
	}
	*ret = take_fd(memory);
	return NULL;
}
