/* The perf map in which a process's JIT compiler names its code. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/util.h"
#include "collector/files/mapped_file.h"
#include "symbols/finder.h"

#define START_TIME_FIELD 22

static bool proc_read(uint32_t pid, const char *entry, struct buf *text)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/%s", pid, entry);
	text->size = 0;
	struct tracer_error *err = read_file_at(AT_FDCWD, path, MIB, text);
	tracer_error_destroy(err);
	return !err;
}

/* The last number on the line: the innermost namespace's pid, or the file system uid. */
static uint32_t status_last_number(const char *status, const char *key)
{
	const char *line = strstr(status, key);
	const char *tab = line ? memrchr(line + 1, '\t', strcspn(line + 1, "\n")) : NULL;
	return tab ? (uint32_t)strtoul(tab, NULL, 10) : 0;
}

static time_t start_time(const char *stat)
{
	const char *field = strrchr(stat, ')');
	for (int i = 2; field && i < START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	time_t boot = (time_t)((clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME)) / SEC);
	return boot + (field ? strtol(field, NULL, 10) / sysconf(_SC_CLK_TCK) : 0);
}

struct mapped_file generated_code_open(uint32_t pid)
{
	struct mapped_file code = { .fd = -ESRCH, .root_fd = -1 };
	scoped(buf_deinit) struct buf text = { 0 };
	if (!proc_read(pid, "status", &text))
		return code;
	code.own_pid = status_last_number((char *)text.data, "\nNStgid:") ?: pid;
	code.uid = status_last_number((char *)text.data, "\nUid:");
	scoped_fd root = process_root_open(pid);
	if (root < 0 || !proc_read(pid, "stat", &text))
		return code;
	code.started = start_time((char *)text.data);
	/* The directory is held, since a mount namespace's /tmp is unmounted with its last process.
	 */
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int fd = (int)syscall(SYS_openat2, root, "/tmp", &how, sizeof(how));
	code.fd = fd < 0 ? -errno : fd;
	code.certain = true;
	return code;
}

int generated_code_open_map(const struct mapped_file *code)
{
	if (code->fd < 0)
		return code->fd;
	char name[32];
	snprintf(name, sizeof(name), "perf-%u.map", code->own_pid);
	scoped_fd fd = open_regular_in(code->fd, name, O_NOFOLLOW);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return fd < 0 ? fd : -errno;
	/* Anyone can write in /tmp, and nobody removes the map of an earlier process. */
	if (status.st_uid != code->uid)
		return -EKEYREJECTED;
	return status.st_mtime + 1 < code->started ? -ENOENT : take_fd(fd);
}
