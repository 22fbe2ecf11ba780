#include "symbols/packet.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"

union one_descriptor {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

bool packet_send(int socket, const void *data, size_t size, int fd)
{
	union one_descriptor control = { .room = { 0 } };
	struct iovec part = { (void *)data, size };
	struct msghdr packet = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fd >= 0) {
		control.header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		packet.msg_control = &control;
		packet.msg_controllen = sizeof(control);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) >= 0;
}

ssize_t packet_receive(int socket, void *data, size_t capacity, int *fd)
{
	union one_descriptor control = { .room = { 0 } };
	struct iovec part = { data, capacity };
	struct msghdr packet = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(sizeof(*fd)),
	};
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
	*fd = -1;
	if (size >= 0 && control.header.cmsg_len == CMSG_LEN(sizeof(*fd)) &&
	    control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	return size;
}

bool socket_wait(int socket, uint64_t deadline_ns)
{
	struct pollfd wanted = { .fd = socket, .events = POLLIN };
	int ready;
	do {
		uint64_t left = deadline_ns - MIN(now_ns(), deadline_ns);
		ready = poll(&wanted, 1, (int)MIN(left / MSEC, INT32_MAX));
	} while (ready < 0 && errno == EINTR);
	return ready > 0;
}
