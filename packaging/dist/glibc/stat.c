/* stat() and its kin, which were inline functions until glibc 2.33. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fstatat(int directory, const char *path, struct stat *ret, int flags)
{
	return (int)syscall(SYS_newfstatat, directory, path, ret, flags);
}

int fstat(int fd, struct stat *ret)
{
	return (int)syscall(SYS_fstat, fd, ret);
}

int stat(const char *path, struct stat *ret)
{
	return fstatat(AT_FDCWD, path, ret, 0);
}

int lstat(const char *path, struct stat *ret)
{
	return fstatat(AT_FDCWD, path, ret, AT_SYMLINK_NOFOLLOW);
}

/* On a 64-bit machine the two structures are one. */
int fstatat64(int directory, const char *path, struct stat64 *ret, int flags)
{
	return fstatat(directory, path, (struct stat *)ret, flags);
}

int fstat64(int fd, struct stat64 *ret)
{
	return fstat(fd, (struct stat *)ret);
}

int stat64(const char *path, struct stat64 *ret)
{
	return stat(path, (struct stat *)ret);
}

int lstat64(const char *path, struct stat64 *ret)
{
	return lstat(path, (struct stat *)ret);
}
