#include "symbols/finder.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/util.h"

struct tracer_error *finder_error(int failure)
{
	switch (-failure) {
	case ENOEXEC:
		return tracer_error_create(failure, "it is not a regular file of the right kind");
	case ESTALE:
		return tracer_error_create(failure, "it was replaced by another file");
	case EKEYREJECTED:
		return tracer_error_create(failure, "it belongs to another user than the process");
	case EXDEV:
		return tracer_error_create(failure, "it was recorded on another boot or machine");
	default:
		return tracer_error_create(failure, "%s", strerror(-failure));
	}
}

bool debug_file_name(struct bytes build_id, char name[DEBUG_NAME_SIZE])
{
	if (build_id.size < 2 || build_id.size > BUILD_ID_MAX_SIZE)
		return false;
	char hex[2 * BUILD_ID_MAX_SIZE + 1];
	for (size_t i = 0; i < build_id.size; i++)
		snprintf(hex + 2 * i, 3, "%02x", build_id.data[i]);
	snprintf(name, DEBUG_NAME_SIZE, ".build-id/%.2s/%s.debug", hex, hex + 2);
	return true;
}

bool object_is_perf_map(const struct object *object)
{
	/* A target can map a file of that name, but a file has an inode or a build id. */
	return !object->inode && !object->build_id_size &&
	       !fnmatch("/tmp/perf-[0-9]*.map", object->path, FNM_PATHNAME);
}

struct object *perf_map_object(uint32_t pid)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%u.map", pid);
	return object_create(bytes_of_string(path), bytes_of_string(""));
}

bool path_is_anonymous(const char *path)
{
	/* The last is .NET's, which maps its code twice so that no page is writable and executable.
	 */
	static const char *const prefixes[] = { "[anon",
						"[heap]",
						"//anon",
						"/dev/zero",
						"/anon_hugepage",
						"/SYSV",
						"/memfd:doublemapper" };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncmp(path, prefixes[i], strlen(prefixes[i])))
			return true;
	return !path[0];
}

bool path_is_jitdump(const char *path)
{
	return !fnmatch("*/jit-[0-9]*.dump", path, 0);
}

bool path_has_file(const char *path)
{
	if (path[0] == '/')
		return !path_is_anonymous(path);
	return !strcmp(path, VDSO_OBJECT) || !strcmp(path, VDSO32_OBJECT);
}

int reopen_regular(int path_fd)
{
	if (path_fd < 0)
		return path_fd;
	scoped_fd held = path_fd;
	struct stat status;
	if (fstat(held, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -ENOEXEC;
	char link[64];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", held);
	/* O_NONBLOCK, so as not to wait for the holder of a lease. */
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

int open_regular(const char *path)
{
	int fd = open(path, O_PATH | O_CLOEXEC);
	return fd < 0 ? -errno : reopen_regular(fd);
}

/* The kernel's own files pass for regular, but reading one can drain a log or touch a device. */
static bool is_kernel_interface(int fd)
{
	static const long kinds[] = { PROC_SUPER_MAGIC,	  SYSFS_MAGIC,	       DEBUGFS_MAGIC,
				      TRACEFS_MAGIC,	  SECURITYFS_MAGIC,    SELINUX_MAGIC,
				      CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, BPF_FS_MAGIC,
				      EFIVARFS_MAGIC,	  PSTOREFS_MAGIC };
	struct statfs system;
	if (fstatfs(fd, &system) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (system.f_type == kinds[i])
			return true;
	return false;
}

int open_regular_in(int root_fd, const char *path, int flags)
{
	struct open_how how = {
		.flags = (unsigned)(O_PATH | O_CLOEXEC | flags),
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	/* A rename anywhere on the machine makes a walk through ".." fail with EAGAIN. */
	for (int tries = 0; tries < 8; tries++) {
		scoped_fd fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
		if (fd >= 0)
			return is_kernel_interface(fd) ? -ENOEXEC : reopen_regular(take_fd(fd));
		if (errno != EAGAIN)
			break;
	}
	return -errno;
}

int open_bytes(struct bytes bytes)
{
	scoped_fd fd = memfd_create("tracer-object", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	int failure = write_all(fd, bytes.data, bytes.size);
	return failure ? -failure : take_fd(fd);
}

int open_own_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes it as a number. */
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header)
		return -ENOENT;
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	return open_bytes((struct bytes){ (const unsigned char *)header, size });
}
