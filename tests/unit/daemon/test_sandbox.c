#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "shared/sandbox.h"
#include "tests/unit/unit.h"

static bool refused(long result)
{
	return result < 0 && errno == EPERM;
}

static void *open_when_told(void *told)
{
	pthread_barrier_wait(told);
	return refused(open("/dev/null", O_RDONLY)) ? told : NULL;
}

static void *idle(void *arg)
{
	return arg;
}

/* The number of the first check that fails, or 0. */
static int try_confined(void)
{
	pid_t parent = getppid();
	pthread_t earlier, later;
	pthread_barrier_t told;
	void *confined = NULL;
	if (pthread_barrier_init(&told, NULL, 2) ||
	    pthread_create(&earlier, NULL, open_when_told, &told) || sandbox_close())
		return 1;
	pthread_barrier_wait(&told);
	bool checks[] = {
		!pthread_join(earlier, &confined) && confined,
		refused(open("/dev/null", O_RDONLY)),
		refused(socket(AF_UNIX, SOCK_STREAM, 0)),
		refused(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)),
		refused(execl("/bin/false", "false", NULL)),
		refused(tgkill(parent, parent, 0)),
		!tgkill(getpid(), gettid(), 0),
		!pthread_create(&later, NULL, idle, NULL),
	};
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		if (!checks[i])
			return 2 + (int)i;
	return 0;
}

START_TEST(every_thread_keeps_to_what_it_has)
{
	pid_t child = fork();
	if (!child)
		syscall(SYS_exit_group, try_confined());
	int status = -1;
	waitpid(child, &status, 0);
	ck_assert(WIFEXITED(status));
	ck_assert_int_eq(WEXITSTATUS(status), 0);
}
END_TEST

UNIT_MAIN(every_thread_keeps_to_what_it_has)
