/* Asks for two names in one call, as glibc's resolver does, and answers them itself likewise. */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <sys/socket.h>

#define ROUNDS 20
#define QUESTION(id, type)                                                         \
	{                                                                          \
		0, id, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 2, 'd', 'b', 0, 0, type, 0, 1 \
	}

int main(void)
{
	int server = socket(AF_INET, SOCK_DGRAM, 0), client = socket(AF_INET, SOCK_DGRAM, 0);
	struct sockaddr_in address = { .sin_family = AF_INET }, senders[2];
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	socklen_t size = sizeof(address);
	if (bind(server, (void *)&address, size) || getsockname(server, (void *)&address, &size) ||
	    connect(client, (void *)&address, size))
		err(1, "set up");
	for (int round = 0; round < ROUNDS; round++) {
		unsigned char messages[2][20] = { QUESTION(1, 1), QUESTION(2, 28) };
		struct iovec vectors[2];
		struct mmsghdr own[2], others[2];
		for (int i = 0; i < 2; i++) {
			vectors[i] = (struct iovec){ messages[i], sizeof(messages[i]) };
			own[i].msg_hdr = (struct msghdr){ .msg_iov = &vectors[i], .msg_iovlen = 1 };
			others[i] = own[i];
			others[i].msg_hdr.msg_name = &senders[i];
			others[i].msg_hdr.msg_namelen = size;
		}
		if (sendmmsg(client, own, 2, 0) != 2 || recvmmsg(server, others, 2, 0, NULL) != 2)
			err(1, "ask");
		messages[0][2] = messages[1][2] = 0x81;
		messages[1][3] = 3; /* No such name. */
		if (sendmmsg(server, others, 2, 0) != 2 || recvmmsg(client, own, 2, 0, NULL) != 2)
			err(1, "answer");
	}
	printf("%d\n", ntohs(address.sin_port));
}
