/* What the kept arm64 trace is of: the calls whose numbers, flags and structures differ there. */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static volatile long sum;

__attribute__((noinline)) static void leaf(void)
{
	for (int i = 0; i < 1000000; i++)
		sum += i;
}

__attribute__((noinline)) static void burn(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 3; clock() < end;)
		leaf();
}

__attribute__((noinline)) static void nap(void)
{
	for (int i = 0; i < 5; i++)
		usleep(20000);
}

int main(void)
{
	int ends[2], file = memfd_create("kept", 0);
	struct stat status;
	if (open("/", O_RDONLY | O_DIRECTORY | O_NOFOLLOW) < 0 || pipe2(ends, O_DIRECT) < 0 ||
	    ftruncate(file, 12345) < 0 || fchmod(file, 0640) < 0 || fstat(file, &status) < 0 ||
	    epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0],
		      &(struct epoll_event){ EPOLLIN, { .u64 = 0x1122334455667788 } }) < 0)
		return 1;
	nap();
	burn();
	return 0;
}
