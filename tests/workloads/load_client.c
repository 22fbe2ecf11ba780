/*
 * load_client PORT CONNECTIONS GREETING REQUEST ENDING: keeps a server on this machine busy. The
 * last three are in hexadecimal. Each connection sends the greeting, unless that is empty, and then
 * one request after another; a response is whole when it ends with ENDING. It says "ready". For
 * each line of input it makes requests for that many seconds, and prints how many were answered.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define CONNECTION_LIMIT 256

struct text {
	char bytes[1024];
	size_t size;
};

static struct text greeting, request, ending;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	perror(what);
	exit(1);
}

static void text_parse(struct text *text, const char *hex)
{
	for (; hex[0] && hex[1] && text->size < sizeof(text->bytes); hex += 2)
		text->bytes[text->size++] = (char)strtol((char[]){ hex[0], hex[1], 0 }, NULL, 16);
}

static void text_send(int socket, const struct text *text)
{
	require(write(socket, text->bytes, text->size) == (ssize_t)text->size, "send");
}

/* No server here splits an ending between two writes. */
static bool response_ends(int socket)
{
	static char bytes[1 << 16];
	ssize_t size = read(socket, bytes, sizeof(bytes));
	require(size > 0, "receive");
	return (size_t)size >= ending.size &&
	       !memcmp(bytes + size - ending.size, ending.bytes, ending.size);
}

static int connection_open(int port, int epoll)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	require(!connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (greeting.size)
		for (text_send(fd, &greeting); !response_ends(fd);)
			;
	require(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
			   &(struct epoll_event){ EPOLLIN, { .fd = fd } }),
		"watch");
	return fd;
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long load(int epoll, const int *sockets, int count, double end)
{
	long answered = 0;
	for (int i = 0; i < count; i++)
		text_send(sockets[i], &request);
	while (count) {
		struct epoll_event events[CONNECTION_LIMIT];
		int ready = epoll_wait(epoll, events, CONNECTION_LIMIT, -1);
		bool goes_on = now() < end;
		for (int i = 0; i < ready; i++) {
			if (!response_ends(events[i].data.fd))
				continue;
			answered++;
			if (goes_on)
				text_send(events[i].data.fd, &request);
			else
				count--;
		}
	}
	return answered;
}

int main(int argc, char **argv)
{
	int count = argc == 6 ? atoi(argv[2]) : 0, sockets[CONNECTION_LIMIT];
	if (count < 1 || count > CONNECTION_LIMIT)
		return 2;
	text_parse(&greeting, argv[3]);
	text_parse(&request, argv[4]);
	text_parse(&ending, argv[5]);
	int epoll = epoll_create1(0);
	for (int i = 0; i < count; i++)
		sockets[i] = connection_open(atoi(argv[1]), epoll);
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	for (char line[64]; fgets(line, sizeof(line), stdin);)
		printf("%ld\n", load(epoll, sockets, count, now() + strtod(line, NULL)));
	return 0;
}
