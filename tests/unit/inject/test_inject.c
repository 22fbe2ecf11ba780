#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "inject/inject.h"
#include "tests/unit/unit.h"

#define THREAD_COUNT 4

static int gate[2];

/* Gives NULL if it was woken by the gate alone. */
static void *gate_await(void *arg)
{
	struct epoll_event event = { EPOLLIN };
	int poller = epoll_create1(0);
	epoll_ctl(poller, EPOLL_CTL_ADD, gate[0], &event);
	return epoll_wait(poller, &event, 1, -1) == 1 ? NULL : gate;
}

static void filter_install(uint32_t number)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ ARRAY_SIZE(steps), steps }))
		_exit(2);
}

/* Its threads wait in epoll_wait(), and it fails if one is interrupted. */
static pid_t child_start(uint32_t forbidden)
{
	int ready[2];
	ck_assert(!pipe(gate) && !pipe(ready));
	pid_t child = fork();
	char byte = 0;
	if (child) {
		ck_assert_int_eq(read(ready[0], &byte, 1), 1);
		return child;
	}
	close(gate[1]);
	if (forbidden)
		filter_install(forbidden);
	pthread_t threads[THREAD_COUNT - 1];
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_create(&threads[i], NULL, gate_await, NULL);
	bool failed = write(ready[1], &byte, 1) != 1 || gate_await(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		void *result;
		failed |= pthread_join(threads[i], &result) || result;
	}
	_exit(failed);
}

static void child_finish(pid_t child)
{
	int status;
	close(gate[1]);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
}

static struct tracer_error *pid_ask(struct inject *inject, void *arg)
{
	return INJECT_SYSCALL(inject, arg, SYS_getpid, 0);
}

static struct tracer_error *threads_count(struct inject *inject, void *arg)
{
	*(size_t *)arg = inject_thread_count(inject);
	return NULL;
}

static struct tracer_error *file_share(struct inject *inject, void *arg)
{
	struct inject_file *file = arg;
	TRY(inject_map_files(inject, file, 1));
	return inject_store(inject, file->address + 8, 0x1122334455667788);
}

START_TEST(a_pause_interrupts_no_call)
{
	pid_t child = child_start(0);
	scoped(inject_close_pointee) struct inject *inject = NULL;
	ck_assert_ok(inject_open((uint32_t)child, &inject));
	for (int i = 0; i < 10; i++) {
		uint64_t pid = 0;
		size_t count = 0;
		ck_assert_ok(inject_paused(inject, INJECT_ONE_THREAD, pid_ask, &pid));
		ck_assert_int_eq(pid, child);
		ck_assert_ok(inject_paused(inject, INJECT_ALL_THREADS, threads_count, &count));
		ck_assert_uint_ge(count, THREAD_COUNT);
	}
	child_finish(child);
}
END_TEST

START_TEST(a_file_is_shared_with_the_process)
{
	pid_t child = child_start(0);
	struct inject_file file = { memfd_create("shared", 0), PROT_READ | PROT_WRITE, MAP_SHARED,
				    .size = 16 };
	ck_assert(!ftruncate(file.fd, 16));
	scoped(inject_close_pointee) struct inject *inject = NULL;
	ck_assert_ok(inject_open((uint32_t)child, &inject));
	ck_assert_ok(inject_paused(inject, INJECT_ONE_THREAD, file_share, &file));
	uint64_t word;
	ck_assert_int_eq(pread(file.fd, &word, 8, 8), 8);
	ck_assert_uint_eq(word, 0x1122334455667788);
	child_finish(child);
}
END_TEST

START_TEST(a_call_that_seccomp_would_punish_is_not_made)
{
	pid_t child = child_start(SYS_socketpair);
	struct inject_file file = { memfd_create("shared", 0), PROT_READ, MAP_SHARED, .size = 16 };
	scoped(inject_close_pointee) struct inject *inject = NULL;
	ck_assert_ok(inject_open((uint32_t)child, &inject));
	ck_assert_fails(inject_paused(inject, INJECT_ONE_THREAD, file_share, &file), "seccomp");
	child_finish(child);
}
END_TEST

static bool is_asleep(pid_t pid)
{
	char path[32], state = 0;
	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	FILE *file = fopen(path, "re");
	ck_assert(file && fscanf(file, "%*[^)]) %c", &state) == 1 && !fclose(file));
	ck_assert(state != 'Z');
	return state == 'S';
}

START_TEST(a_process_that_has_been_reaped_is_gone_and_no_missing_file)
{
	pid_t child = fork();
	if (!child)
		_exit(pause());
	scoped(inject_close_pointee) struct inject *inject = NULL;
	ck_assert_ok(inject_open((uint32_t)child, &inject));
	ck_assert(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
	struct tracer_error *err = inject_maps_reload(inject);
	ck_assert(err && tracer_error_errno(err) == ESRCH);
	tracer_error_destroy(err);
}
END_TEST

START_TEST(a_timed_wait_outlives_a_filter_that_lacks_restart_syscall)
{
	ck_assert(!pipe(gate));
	pid_t child = fork();
	if (!child) {
		close(gate[1]);
		filter_install(SYS_restart_syscall);
		_exit(poll(&(struct pollfd){ gate[0], POLLIN }, 1, INT32_MAX) != 1);
	}
	scoped(inject_close_pointee) struct inject *inject = NULL;
	ck_assert_ok(inject_open((uint32_t)child, &inject));
	for (int i = 0; i < 2; i++) {
		while (!is_asleep(child))
			usleep(1000);
		size_t count;
		ck_assert_ok(inject_paused(inject, i ? INJECT_ALL_THREADS : INJECT_ONE_THREAD,
					   threads_count, &count));
	}
	child_finish(child);
}
END_TEST

START_TEST(a_stopped_process_is_refused)
{
	pid_t child = child_start(0);
	scoped(inject_close_pointee) struct inject *inject = NULL;
	ck_assert_ok(inject_open((uint32_t)child, &inject));
	kill(child, SIGSTOP);
	ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
	uint64_t pid;
	ck_assert_fails(inject_paused(inject, INJECT_ONE_THREAD, pid_ask, &pid), "it is stopped");
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}
END_TEST

UNIT_MAIN(a_pause_interrupts_no_call, a_file_is_shared_with_the_process,
	  a_call_that_seccomp_would_punish_is_not_made,
	  a_process_that_has_been_reaped_is_gone_and_no_missing_file,
	  a_timed_wait_outlives_a_filter_that_lacks_restart_syscall, a_stopped_process_is_refused)
