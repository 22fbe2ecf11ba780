/* What a stop does to the system call that a thread is in. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "inject/state.h"

/* signal(7) lists the first of these; sockets give EINTR when they have a timeout. */
bool syscall_can_repeat(long number)
{
	static const long repeatable[] = {
		SYS_epoll_wait, SYS_epoll_pwait,     SYS_epoll_pwait2, SYS_semop,
		SYS_semtimedop, SYS_rt_sigtimedwait, SYS_io_getevents, SYS_io_uring_enter,
		SYS_accept,	SYS_accept4,	     SYS_connect,      SYS_read,
		SYS_readv,	SYS_recvfrom,	     SYS_recvmsg,      SYS_recvmmsg,
		SYS_write,	SYS_writev,	     SYS_sendto,       SYS_sendmsg,
		SYS_sendmmsg,	SYS_sendfile,	     SYS_splice,
	};
	for (size_t i = 0; i < ARRAY_SIZE(repeatable); i++)
		if (number == repeatable[i])
			return true;
	return false;
}

static enum stop_cost sleeper_cost(long number, const uint64_t *args)
{
	switch (number) {
	/* These return what they have transferred so far, which not every program expects. */
	case SYS_write:
	case SYS_writev:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_sendfile:
	/* The parent of a vfork stops only when its child lets it go. */
	case SYS_vfork:
	case SYS_clone:
	case SYS_clone3:
	case SYS_execve:
		return STOP_HARMS;
	case SYS_recvfrom:
		return args[3] & MSG_WAITALL ? STOP_HARMS : STOP_RESETS_TIMEOUT;
	case SYS_recvmsg:
		return args[2] & MSG_WAITALL ? STOP_HARMS : STOP_RESETS_TIMEOUT;
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
		return (int)args[3] < 0 ? STOP_COSTS_NOTHING : STOP_RESETS_TIMEOUT;
	default:
		return syscall_can_repeat(number) ? STOP_RESETS_TIMEOUT : STOP_COSTS_NOTHING;
	}
}

enum stop_cost stop_cost_of(uint32_t pid, uint32_t tid)
{
	char path[64], text[256] = "";
	snprintf(path, sizeof(path), "/proc/%u/task/%u/syscall", pid, tid);
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return STOP_COSTS_TIME;
	char *rest;
	long number = strtol(text, &rest, 10);
	if (rest == text || number < 0)
		return STOP_COSTS_TIME;
	uint64_t args[4];
	for (size_t i = 0; i < ARRAY_SIZE(args); i++)
		args[i] = strtoull(rest, &rest, 16);
	return sleeper_cost(number, args);
}
