/* Makes calls whose arguments are awkward to record, in the current directory. */
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stack_burn.h"

#define PAGE 4096

#define CHECK(condition) ((condition) ? (void)0 : abort())

static void look_for(const char *path)
{
	CHECK(access(path, F_OK) < 0);
}

static void paths(void)
{
	int fd = open("names", O_RDWR | O_CREAT | O_TRUNC, 0640);
	CHECK(write(fd, "on-an-untouched-page", 21) == 21);
	look_for(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0));

	char *pages =
		mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	munmap(pages + 2 * PAGE, PAGE);
	look_for(memcpy(pages + 2 * PAGE - 12, "at-the-edge", 12));
	look_for(memcpy(pages + PAGE - 5, "across-two-pages", 17));
	for (int i = 0; i < 4000; i++)
		pages[i] = i % 100 == 99 ? '/' : 'l';
	pages[4000] = 0;
	look_for(pages);
	look_for(pages + 2 * PAGE);
	look_for("quote\"\n\x1b[31m");
	rename("names", "renamed");
	CHECK(write(fd, "x", 1) == 1);
	close(fd);
}

static KEPT void copies_bytes(void)
{
	static char block[1000] = "secret words";
	int fd = open("bytes", O_RDWR | O_CREAT, 0600), copy = dup2(fd, 50);
	for (int i = 0; i < 7; i++)
		CHECK(write(copy, block, sizeof(block)) == sizeof(block));
	CHECK(pread(fd, block, 300, 0) == 300);
	CHECK(writev(fd, &(struct iovec){ "vector", 6 }, 1) == 6);
	close(copy);
	close(fd);
}

static void connect_and_talk(struct sockaddr *address, socklen_t size)
{
	int listener = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int client = socket(address->sa_family, SOCK_STREAM, 0);
	CHECK(!bind(listener, address, size) && !listen(listener, 1));
	CHECK(!getsockname(listener, address, &size) && !connect(client, address, size));
	int server = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	CHECK(send(client, "hello", 5, MSG_NOSIGNAL) == 5);
	close(server);
}

static void sockets(void)
{
	struct sockaddr_un local = { AF_UNIX, "socket" };
	struct sockaddr_in internet = { .sin_family = AF_INET,
					.sin_addr = { htonl(INADDR_LOOPBACK) } };
	connect_and_talk((void *)&local, sizeof(local));
	connect_and_talk((void *)&internet, sizeof(internet));
	printf("%u\n", ntohs(internet.sin_port));
	fflush(stdout);
}

int main(void)
{
	int word = 0, status;
	paths();
	copies_bytes();
	sockets();
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ 0, 50000000 });
	if (!fork())
		_exit(7);
	wait(&status);
	syscall(999, 1, 2, 3, 4, 5, 6);
	return 0;
}
