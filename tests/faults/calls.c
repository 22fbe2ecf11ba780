#include "calls.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>

/* clang-format off */
static int write_errno(uint64_t nr)
{
	switch (nr) {
	case SYS_write: case SYS_writev: case SYS_pwrite64: case SYS_pwritev: case SYS_ftruncate:
	case SYS_fallocate: case SYS_copy_file_range: case SYS_sendfile: case SYS_rename:
	case SYS_renameat: case SYS_renameat2: case SYS_link: case SYS_linkat:
		return ENOSPC;
	case SYS_fsync: case SYS_fdatasync:
		return EIO;
	case SYS_sendmsg: case SYS_sendto:
		return ENOBUFS;
	default:
		return 0;
	}
}

static int other_errno(uint64_t nr, const uint64_t args[6])
{
	switch (nr) {
	/* These have no way to fail for lack of anything, given valid arguments. */
	case SYS_exit: case SYS_exit_group: case SYS_rt_sigreturn: case SYS_rt_sigaction:
	case SYS_rt_sigprocmask: case SYS_restart_syscall: case SYS_futex: case SYS_sched_yield:
	case SYS_nanosleep: case SYS_clock_nanosleep: case SYS_clock_gettime: case SYS_getpid:
	case SYS_gettid: case SYS_getppid: case SYS_getuid: case SYS_geteuid: case SYS_getgid:
	case SYS_getegid: case SYS_getpgrp: case SYS_umask: case SYS_uname: case SYS_rseq:
	case SYS_set_robust_list: case SYS_munmap: case SYS_brk: case SYS_wait4: case SYS_waitid:
	case SYS_kill: case SYS_tgkill: case SYS_close: case SYS_close_range: case SYS_shutdown:
	case SYS_setitimer: case SYS_prlimit64: case SYS_timerfd_settime: case SYS_lseek:
		return 0;
	case SYS_fcntl:
		return args[1] == F_DUPFD || args[1] == F_DUPFD_CLOEXEC ? EMFILE : 0;
	case SYS_open: case SYS_openat: case SYS_openat2: case SYS_socket: case SYS_socketpair:
	case SYS_accept4: case SYS_pipe2: case SYS_dup: case SYS_eventfd2: case SYS_signalfd4:
	case SYS_epoll_create1: case SYS_timerfd_create: case SYS_memfd_create:
	case SYS_pidfd_open: case SYS_perf_event_open:
		return EMFILE;
	case SYS_clone: case SYS_clone3: case SYS_vfork:
		return EAGAIN;
	case SYS_read: case SYS_readv: case SYS_pread64: case SYS_getdents64:
		return EIO;
	default:
		return ENOMEM;
	}
}
/* clang-format on */

int call_errno(enum fault_kind kind, uint64_t nr, const uint64_t args[6])
{
	if (kind == FAULT_WRITE)
		return write_errno(nr);
	return kind == FAULT_CALL && !write_errno(nr) ? other_errno(nr, args) : 0;
}
