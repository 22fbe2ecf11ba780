#include "syscall/constants.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "text/safe.h"

struct constant {
	uint32_t value;
	const char *name;
};

/* The bits of `mask` hold one of `values`, and each of the others is one of `flags`. */
struct constant_set {
	uint32_t mask;
	const struct constant *values, *flags;
};

/* clang-format off */
#define C(name) { (uint32_t)(name), #name }
#define GENERIC(name) { GENERIC_##name, #name }
#define LIST(list, ...) static const struct constant list[] = { __VA_ARGS__, { 0 } }

/* A flag that includes another comes before it. */
LIST(access_values, C(F_OK));
LIST(access_flags, C(R_OK), C(W_OK), C(X_OK));
LIST(at_flags, C(AT_SYMLINK_NOFOLLOW), C(AT_EACCESS), C(AT_SYMLINK_FOLLOW), C(AT_NO_AUTOMOUNT),
     C(AT_EMPTY_PATH), C(AT_STATX_FORCE_SYNC), C(AT_STATX_DONT_SYNC), C(AT_RECURSIVE));
LIST(unlink_flags, C(AT_REMOVEDIR));
LIST(clocks, C(CLOCK_REALTIME), C(CLOCK_MONOTONIC), C(CLOCK_PROCESS_CPUTIME_ID),
     C(CLOCK_THREAD_CPUTIME_ID), C(CLOCK_MONOTONIC_RAW), C(CLOCK_REALTIME_COARSE),
     C(CLOCK_MONOTONIC_COARSE), C(CLOCK_BOOTTIME), C(CLOCK_TAI));
LIST(clone_flags, C(CLONE_VM), C(CLONE_FS), C(CLONE_FILES), C(CLONE_SIGHAND), C(CLONE_PIDFD),
     C(CLONE_PTRACE), C(CLONE_VFORK), C(CLONE_PARENT), C(CLONE_THREAD), C(CLONE_NEWNS),
     C(CLONE_SYSVSEM), C(CLONE_SETTLS), C(CLONE_PARENT_SETTID), C(CLONE_CHILD_CLEARTID),
     C(CLONE_UNTRACED), C(CLONE_CHILD_SETTID), C(CLONE_NEWCGROUP), C(CLONE_NEWUTS), C(CLONE_NEWIPC),
     C(CLONE_NEWUSER), C(CLONE_NEWPID), C(CLONE_NEWNET), C(CLONE_IO));
LIST(clone_signals, C(SIGCHLD));
LIST(domains, C(AF_UNSPEC), C(AF_UNIX), C(AF_INET), C(AF_INET6), C(AF_NETLINK), C(AF_PACKET),
     C(AF_CAN), C(AF_BLUETOOTH), C(AF_ALG), C(AF_VSOCK), C(AF_XDP));
LIST(epoll_ops, C(EPOLL_CTL_ADD), C(EPOLL_CTL_DEL), C(EPOLL_CTL_MOD));
LIST(epoll_flags, C(EPOLLIN), C(EPOLLPRI), C(EPOLLOUT), C(EPOLLERR), C(EPOLLHUP), C(EPOLLRDHUP),
     C(EPOLLEXCLUSIVE), C(EPOLLWAKEUP), C(EPOLLONESHOT), C(EPOLLET));
LIST(fcntl_commands, C(F_DUPFD), C(F_GETFD), C(F_SETFD), C(F_GETFL), C(F_SETFL), C(F_GETLK),
     C(F_SETLK), C(F_SETLKW), C(F_SETOWN), C(F_GETOWN), C(F_SETSIG), C(F_GETSIG), C(F_OFD_GETLK),
     C(F_OFD_SETLK), C(F_OFD_SETLKW), C(F_SETLEASE), C(F_GETLEASE), C(F_NOTIFY), C(F_DUPFD_CLOEXEC),
     C(F_SETPIPE_SZ), C(F_GETPIPE_SZ), C(F_ADD_SEALS), C(F_GET_SEALS));
LIST(fd_flags, C(O_NONBLOCK), GENERIC(O_DIRECT), C(O_CLOEXEC));
LIST(file_types, C(S_IFREG), C(S_IFDIR), C(S_IFLNK), C(S_IFCHR), C(S_IFBLK), C(S_IFIFO),
     C(S_IFSOCK));
LIST(flock_flags, C(LOCK_SH), C(LOCK_EX), C(LOCK_NB), C(LOCK_UN));
LIST(futex_ops, C(FUTEX_WAIT), C(FUTEX_WAIT_PRIVATE), C(FUTEX_WAKE), C(FUTEX_WAKE_PRIVATE),
     C(FUTEX_REQUEUE), C(FUTEX_REQUEUE_PRIVATE), C(FUTEX_CMP_REQUEUE), C(FUTEX_CMP_REQUEUE_PRIVATE),
     C(FUTEX_WAKE_OP), C(FUTEX_WAKE_OP_PRIVATE), C(FUTEX_LOCK_PI), C(FUTEX_LOCK_PI_PRIVATE),
     C(FUTEX_LOCK_PI2), C(FUTEX_LOCK_PI2_PRIVATE), C(FUTEX_UNLOCK_PI), C(FUTEX_UNLOCK_PI_PRIVATE),
     C(FUTEX_TRYLOCK_PI), C(FUTEX_TRYLOCK_PI_PRIVATE), C(FUTEX_WAIT_BITSET),
     C(FUTEX_WAIT_BITSET_PRIVATE), C(FUTEX_WAKE_BITSET), C(FUTEX_WAKE_BITSET_PRIVATE),
     C(FUTEX_WAIT_REQUEUE_PI), C(FUTEX_WAIT_REQUEUE_PI_PRIVATE), C(FUTEX_CMP_REQUEUE_PI),
     C(FUTEX_CMP_REQUEUE_PI_PRIVATE));
LIST(futex_flags, C(FUTEX_CLOCK_REALTIME));
LIST(ioctls, C(TCGETS), C(TCSETS), C(TCSETSW), C(TCSETSF), C(TCFLSH), C(TIOCSCTTY), C(TIOCGPGRP),
     C(TIOCSPGRP), C(TIOCGWINSZ), C(TIOCSWINSZ), C(TIOCNOTTY), C(TIOCOUTQ), C(FIONREAD), C(FIONBIO),
     C(FIONCLEX), C(FIOCLEX), C(FIOASYNC), C(SIOCGIFCONF), C(SIOCGIFFLAGS), C(SIOCGIFADDR),
     C(SIOCGIFINDEX));
LIST(advice, C(MADV_NORMAL), C(MADV_RANDOM), C(MADV_SEQUENTIAL), C(MADV_WILLNEED), C(MADV_DONTNEED),
     C(MADV_FREE), C(MADV_REMOVE), C(MADV_DONTFORK), C(MADV_DOFORK), C(MADV_MERGEABLE),
     C(MADV_UNMERGEABLE), C(MADV_HUGEPAGE), C(MADV_NOHUGEPAGE), C(MADV_DONTDUMP), C(MADV_DODUMP),
     C(MADV_WIPEONFORK), C(MADV_KEEPONFORK), C(MADV_COLD), C(MADV_PAGEOUT), C(MADV_POPULATE_READ),
     C(MADV_POPULATE_WRITE));
LIST(map_types, C(MAP_SHARED), C(MAP_PRIVATE), C(MAP_SHARED_VALIDATE));
LIST(map_flags, C(MAP_FIXED), C(MAP_ANONYMOUS), { 0x40, "MAP_32BIT" }, C(MAP_NORESERVE),
     C(MAP_POPULATE), C(MAP_NONBLOCK), C(MAP_GROWSDOWN), C(MAP_DENYWRITE), C(MAP_EXECUTABLE),
     C(MAP_LOCKED), C(MAP_STACK), C(MAP_HUGETLB), C(MAP_SYNC), C(MAP_FIXED_NOREPLACE));
LIST(mremap_flags, C(MREMAP_MAYMOVE), C(MREMAP_FIXED), C(MREMAP_DONTUNMAP));
LIST(msg_flags, C(MSG_OOB), C(MSG_PEEK), C(MSG_DONTROUTE), C(MSG_CTRUNC), C(MSG_TRUNC),
     C(MSG_DONTWAIT), C(MSG_EOR), C(MSG_WAITALL), C(MSG_CONFIRM), C(MSG_ERRQUEUE), C(MSG_NOSIGNAL),
     C(MSG_MORE), C(MSG_WAITFORONE), C(MSG_ZEROCOPY), C(MSG_FASTOPEN), C(MSG_CMSG_CLOEXEC));
LIST(msync_flags, C(MS_ASYNC), C(MS_INVALIDATE), C(MS_SYNC));
LIST(open_modes, C(O_RDONLY), C(O_WRONLY), C(O_RDWR));
LIST(open_flags, C(O_CREAT), C(O_EXCL), C(O_NOCTTY), C(O_TRUNC), C(O_APPEND), C(O_NONBLOCK),
     C(O_SYNC), C(O_DSYNC), GENERIC(O_DIRECT), GENERIC(O_LARGEFILE), GENERIC(O_NOFOLLOW),
     C(O_NOATIME), C(O_CLOEXEC), C(O_PATH), GENERIC(O_TMPFILE), GENERIC(O_DIRECTORY), C(O_ASYNC));
LIST(prot_values, C(PROT_NONE));
LIST(prot_flags, C(PROT_READ), C(PROT_WRITE), C(PROT_EXEC), C(PROT_GROWSDOWN), C(PROT_GROWSUP),
     { 0x10, "PROT_BTI" }, { 0x20, "PROT_MTE" });
LIST(protocols, C(IPPROTO_IP), C(IPPROTO_ICMP), C(IPPROTO_TCP), C(IPPROTO_UDP), C(IPPROTO_ICMPV6),
     C(IPPROTO_SCTP), C(IPPROTO_RAW), C(IPPROTO_MPTCP));
LIST(rename_flags, C(RENAME_NOREPLACE), C(RENAME_EXCHANGE), C(RENAME_WHITEOUT));
LIST(rlimits, C(RLIMIT_CPU), C(RLIMIT_FSIZE), C(RLIMIT_DATA), C(RLIMIT_STACK), C(RLIMIT_CORE),
     C(RLIMIT_RSS), C(RLIMIT_NPROC), C(RLIMIT_NOFILE), C(RLIMIT_MEMLOCK), C(RLIMIT_AS),
     C(RLIMIT_LOCKS), C(RLIMIT_SIGPENDING), C(RLIMIT_MSGQUEUE), C(RLIMIT_NICE), C(RLIMIT_RTPRIO),
     C(RLIMIT_RTTIME));
LIST(shutdowns, C(SHUT_RD), C(SHUT_WR), C(SHUT_RDWR));
LIST(sigmask_hows, C(SIG_BLOCK), C(SIG_UNBLOCK), C(SIG_SETMASK));
LIST(socket_flags, C(SOCK_CLOEXEC), C(SOCK_NONBLOCK));
LIST(socket_types, C(SOCK_STREAM), C(SOCK_DGRAM), C(SOCK_RAW), C(SOCK_SEQPACKET));
LIST(socket_levels, C(SOL_IP), C(SOL_SOCKET), C(SOL_TCP), { IPPROTO_UDP, "SOL_UDP" }, C(SOL_IPV6),
     C(SOL_NETLINK));
LIST(socket_options, C(SO_REUSEADDR), C(SO_TYPE), C(SO_ERROR), C(SO_BROADCAST), C(SO_SNDBUF),
     C(SO_RCVBUF), C(SO_KEEPALIVE), C(SO_LINGER), C(SO_REUSEPORT), C(SO_PASSCRED), C(SO_PEERCRED),
     C(SO_RCVTIMEO), C(SO_SNDTIMEO), C(SO_BINDTODEVICE), C(SO_ACCEPTCONN), C(SO_MARK),
     C(SO_PROTOCOL), C(SO_DOMAIN));
LIST(tcp_options, C(TCP_NODELAY), C(TCP_MAXSEG), C(TCP_CORK), C(TCP_KEEPIDLE), C(TCP_KEEPINTVL),
     C(TCP_KEEPCNT), C(TCP_DEFER_ACCEPT), C(TCP_INFO), C(TCP_QUICKACK), C(TCP_CONGESTION),
     C(TCP_USER_TIMEOUT), C(TCP_FASTOPEN));
LIST(wait_flags, C(WNOHANG), C(WEXITED), C(WSTOPPED), C(WCONTINUED), C(WNOWAIT), C(__WCLONE),
     C(__WALL), C(__WNOTHREAD));
LIST(whences, C(SEEK_SET), C(SEEK_CUR), C(SEEK_END), C(SEEK_DATA), C(SEEK_HOLE));
/* clang-format on */

#define ALL UINT32_MAX

static const struct constant_set sets[ARG_TYPE_COUNT] = {
	[ARG_ACCESS] = { 0, access_values, access_flags },
	[ARG_AT_FLAGS] = { 0, NULL, at_flags },
	[ARG_CLOCK] = { ALL, clocks, NULL },
	[ARG_CLONE_FLAGS] = { CSIGNAL, clone_signals, clone_flags },
	[ARG_DOMAIN] = { ALL, domains, NULL },
	[ARG_EPOLL_OP] = { ALL, epoll_ops, NULL },
	[ARG_FCNTL] = { ALL, fcntl_commands, NULL },
	[ARG_FD_FLAGS] = { 0, NULL, fd_flags },
	[ARG_FLOCK] = { 0, NULL, flock_flags },
	[ARG_FUTEX_OP] = { 0xff, futex_ops, futex_flags },
	[ARG_IOCTL] = { ALL, ioctls, NULL },
	[ARG_MADVISE] = { ALL, advice, NULL },
	[ARG_MAP_FLAGS] = { MAP_TYPE, map_types, map_flags },
	[ARG_MREMAP_FLAGS] = { 0, NULL, mremap_flags },
	[ARG_MSG_FLAGS] = { 0, NULL, msg_flags },
	[ARG_MSYNC_FLAGS] = { 0, NULL, msync_flags },
	[ARG_OPEN_FLAGS] = { O_ACCMODE, open_modes, open_flags },
	[ARG_PROT] = { 0, prot_values, prot_flags },
	[ARG_PROTOCOL] = { ALL, protocols, NULL },
	[ARG_RENAME_FLAGS] = { 0, NULL, rename_flags },
	[ARG_RLIMIT] = { ALL, rlimits, NULL },
	[ARG_SHUTDOWN] = { ALL, shutdowns, NULL },
	[ARG_SIGMASK_HOW] = { ALL, sigmask_hows, NULL },
	[ARG_SOCKET_FLAGS] = { 0, NULL, socket_flags },
	[ARG_SOCKET_LEVEL] = { ALL, socket_levels, NULL },
	[ARG_SOCKET_TYPE] = { 0xf, socket_types, socket_flags },
	[ARG_UNLINK_FLAGS] = { 0, NULL, unlink_flags },
	[ARG_WAIT_OPTIONS] = { 0, NULL, wait_flags },
	[ARG_WHENCE] = { ALL, whences, NULL },
};

static const char *constant_find(const struct constant *list, uint32_t value)
{
	for (; list && list->name; list++)
		if (list->value == value)
			return list->name;
	return NULL;
}

static void set_put(struct buf *out, struct constant_set set, uint32_t value)
{
	size_t start = out->size;
	/* Without a mask, `values` only names the absence of flags. */
	const char *name = set.mask || !value ? constant_find(set.values, value & set.mask) : NULL;
	if (name) {
		text_put(out, name);
		value &= ~set.mask;
	}
	for (const struct constant *flag = set.flags; flag && flag->name; flag++) {
		if ((value & flag->value) != flag->value)
			continue;
		text_put(out, out->size > start ? "|" : "");
		text_put(out, flag->name);
		value &= ~flag->value;
	}
	if (value) {
		text_put(out, out->size > start ? "|" : "");
		text_put_address(out, value);
	} else if (out->size == start) {
		text_put(out, "0");
	}
}

void constant_put(struct buf *out, enum syscall_arg type, uint64_t value)
{
	set_put(out, sets[type], (uint32_t)value);
}

void constant_put_signal(struct buf *out, uint64_t signal)
{
	const char *name = sigabbrev_np((int)signal);
	if (name)
		buf_printf(out, "SIG%s", name);
	else
		text_put_signed(out, (int)signal);
}

void constant_put_socket_option(struct buf *out, uint64_t level, uint64_t option)
{
	const struct constant *list = (int)level == SOL_SOCKET ? socket_options
				      : (int)level == SOL_TCP  ? tcp_options
							       : NULL;
	set_put(out, (struct constant_set){ ALL, list, NULL }, (uint32_t)option);
}

void constant_put_epoll_events(struct buf *out, uint64_t events)
{
	set_put(out, (struct constant_set){ 0, NULL, epoll_flags }, (uint32_t)events);
}

void constant_put_file_mode(struct buf *out, uint64_t mode)
{
	const char *type = constant_find(file_types, mode & S_IFMT);
	buf_printf(out, "%s%s%#03o", type ? type : "", type ? "|" : "",
		   (unsigned)(mode & ALLPERMS));
}
