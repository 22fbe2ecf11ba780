#include "collector/files/mapped_file.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/util.h"
#include "symbols/finder.h"

#define HEAD_SIZE 8192
#define VDSO_SIZE_LIMIT (64 * KIB)
#define THREADS_TO_TRY 8

DEFINE_GUARD(DIR, closedir)

enum likeness {
	UNLIKE,
	POSSIBLE, /* The reader of its build id will tell. */
	CERTAIN,
};

/* An entry of /proc/TID, for the first thread that has it: the main thread may have exited. */
static int thread_entry_open(uint32_t pid, const char *entry)
{
	char path[128];
	snprintf(path, sizeof(path), "/proc/%u/%s", pid, entry);
	int fd = open(path, O_PATH | O_CLOEXEC);
	if (fd >= 0)
		return fd;
	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	scoped(closedir_pointee) DIR *threads = opendir(path);
	const struct dirent *thread;
	for (int i = 0; threads && i < THREADS_TO_TRY && (thread = readdir(threads)); i++) {
		snprintf(path, sizeof(path), "/proc/%.16s/%s", thread->d_name, entry);
		if (thread->d_name[0] != '.' && (fd = open(path, O_PATH | O_CLOEXEC)) >= 0)
			return fd;
	}
	return -ENOENT;
}

int process_root_open(uint32_t pid)
{
	return pid ? thread_entry_open(pid, "root") : -ENOENT;
}

static bool is_own_root(int root_fd)
{
	struct statx own, other;
	return !statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &own) &&
	       !statx(root_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &other) &&
	       own.stx_mnt_id == other.stx_mnt_id && own.stx_ino == other.stx_ino;
}

static int place_root_open(const struct mapping_place *place)
{
	scoped_fd root = process_root_open(place->pid);
	for (size_t i = 0; root < 0 && i < RELATIVE_LIMIT; i++)
		root = process_root_open(place->ancestors[i]);
	return root < 0 || is_own_root(root) ? -1 : take_fd(root);
}

/*
 * So that a subverted parser cannot have the client's other files read to it. A core dump is ELF
 * too, and holds a process's secrets. Consumes the descriptor.
 */
static int only_code(int descriptor)
{
	scoped_fd fd = descriptor;
	if (fd < 0)
		return fd;
	Elf32_Ehdr header; /* The two classes start alike. */
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	/* The files that dwz shares are relocatable. */
	bool is_code =
		header.e_type == ET_EXEC || header.e_type == ET_DYN || header.e_type == ET_REL;
	return is_code ? take_fd(fd) : -ENOEXEC;
}

int only_jitdump(int descriptor)
{
	scoped_fd fd = descriptor;
	char magic[sizeof(JITDUMP_MAGIC)] = "";
	if (fd >= 0 &&
	    (pread(fd, magic, strlen(JITDUMP_MAGIC), 0) < 0 || strcmp(magic, JITDUMP_MAGIC) != 0))
		return -ENOEXEC;
	return take_fd(fd);
}

static int path_open(int root_fd, const char *path)
{
	if (root_fd >= 0)
		return open_regular_in(root_fd, path, 0);
	scoped_fd own = open("/", O_PATH | O_CLOEXEC);
	return own < 0 ? -errno : open_regular_in(own, path, 0);
}

int elf_path_open(int root_fd, const char *path)
{
	int fd = only_code(path_open(root_fd, path));
	return fd < 0 && root_fd >= 0 ? only_code(path_open(-1, path)) : fd;
}

static bool is_on_overlay(int fd)
{
	struct statfs system;
	return !fstatfs(fd, &system) && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* The collector parses no ELF, but linkers put the build id near the start. */
static enum likeness likeness_of(int fd, const struct object *object, bool from_mapping)
{
	if (object->inode) {
		struct stat status;
		if (fstat(fd, &status) < 0)
			return UNLIKE;
		if (status.st_ino == object->inode)
			return CERTAIN;
		/* Before Linux 6.8 a mapping shows the inode of the layer below. */
		bool alike = from_mapping || (uint32_t)status.st_ino == (uint32_t)object->inode;
		return alike && is_on_overlay(fd) ? CERTAIN : UNLIKE;
	}
	char head[HEAD_SIZE];
	ssize_t size = pread(fd, head, sizeof(head), 0);
	bool has_id =
		size > 0 && memmem(head, (size_t)size, object->build_id, object->build_id_size);
	return has_id ? CERTAIN : POSSIBLE;
}

/* Keeps the better of the file's descriptor and this one, which may be -errno. */
static void mapped_file_offer(struct mapped_file *file, const struct object *object, int descriptor,
			      bool from_mapping)
{
	/* A jitdump is still empty when it is mapped: only_jitdump() sees it before anyone else. */
	scoped_fd fd = path_is_jitdump(object->path) ? descriptor : only_code(descriptor);
	enum likeness likeness = fd < 0 ? UNLIKE : likeness_of(fd, object, from_mapping);
	if (likeness == UNLIKE) {
		if (file->fd == -ENOENT)
			file->fd = fd < 0 ? fd : -ESTALE;
	} else if (likeness == CERTAIN || file->fd < 0) {
		close_if_open(&file->fd);
		file->fd = take_fd(fd);
		file->certain = likeness == CERTAIN;
	}
}

static int vdso_copy(const struct mapping_place *place)
{
	char path[64];
	unsigned char code[VDSO_SIZE_LIMIT];
	snprintf(path, sizeof(path), "/proc/%u/mem", place->tid);
	scoped_fd memory = open(path, O_RDONLY | O_CLOEXEC);
	size_t size = MIN(place->end - place->start, sizeof(code));
	if (memory < 0 || pread(memory, code, size, (off_t)place->start) != (ssize_t)size)
		return -ESRCH;
	return only_code(open_bytes((struct bytes){ code, size }));
}

struct mapped_file mapped_file_open(const struct object *object, const struct mapping_place *place)
{
	struct mapped_file file = { .fd = -ENOENT, .root_fd = -1 };
	if (!strcmp(object->path, VDSO32_OBJECT)) {
		file.fd = vdso_copy(place);
		file.certain = file.fd >= 0;
		return file;
	}
	if (place->pid) {
		char entry[64];
		snprintf(entry, sizeof(entry), "map_files/%lx-%lx", place->start, place->end);
		int fd = reopen_regular(thread_entry_open(place->pid, entry));
		mapped_file_offer(&file, object, fd, true);
	}
	file.root_fd = place_root_open(place);
	if (!file.certain && file.root_fd >= 0)
		mapped_file_offer(&file, object, path_open(file.root_fd, object->path), false);
	if (!file.certain)
		mapped_file_offer(&file, object, path_open(-1, object->path), false);
	return file;
}

void mapped_file_close(struct mapped_file *file)
{
	close_if_open(&file->fd);
	close_if_open(&file->root_fd);
}
