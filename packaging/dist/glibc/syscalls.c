/*
 * This folder holds what glibc has gained since 2.28 and the tarball's programs call, in their own
 * code or in a library's. It becomes an archive. Whatever else is too new fails
 * the link, and belongs here.
 *
 * These are the wrappers of system calls.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <unistd.h>

pid_t gettid(void)
{
	return (pid_t)syscall(SYS_gettid);
}

int tgkill(pid_t pid, pid_t tid, int signal)
{
	return (int)syscall(SYS_tgkill, pid, tid, signal);
}

int close_range(unsigned first, unsigned last, int flags)
{
	return (int)syscall(SYS_close_range, first, last, flags);
}

int pidfd_open(pid_t pid, unsigned flags)
{
	return (int)syscall(SYS_pidfd_open, pid, flags);
}

int pidfd_getfd(int pidfd, int fd, unsigned flags)
{
	return (int)syscall(SYS_pidfd_getfd, pidfd, fd, flags);
}

int pidfd_send_signal(int pidfd, int signal, siginfo_t *info, unsigned flags)
{
	return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, info, flags);
}

int fsopen(const char *type, unsigned flags)
{
	return (int)syscall(SYS_fsopen, type, flags);
}

int fsconfig(int fd, unsigned command, const char *key, const void *value, int extra)
{
	return (int)syscall(SYS_fsconfig, fd, command, key, value, extra);
}

int fsmount(int fd, unsigned flags, unsigned attributes)
{
	return (int)syscall(SYS_fsmount, fd, flags, attributes);
}

/* A bare clone would leave the C library with the parent's thread id. */
pid_t _Fork(void)
{
	return fork();
}
