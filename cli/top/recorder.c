#include "top/recorder.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/io.h"
#include "common/spawn.h"

#define MESSAGES_LIMIT 4096

struct tracer_error *recorder_start(struct recorder *recorder, char *const *words, size_t count)
{
	char *start[] = { "tracectl", "--socket", (char *)cli_socket_path(), "record", "-o",
			  "-",	      "-e",	  "cpu,syscalls,sched" };
	scoped_free char **argv = calloc(ARRAY_SIZE(start) + count + 1, sizeof(*argv));
	scoped_free char *self = realpath("/proc/self/exe", NULL);
	int ends[2];
	recorder->messages_fd = memfd_create("messages", MFD_CLOEXEC);
	if (!argv || !self || recorder->messages_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return tracer_error_create(errno, "start recording");
	recorder->trace_fd = ends[0];
	scoped_fd write_end = ends[1];
	memcpy(argv, start, sizeof(start));
	for (size_t i = 0; i < count; i++)
		argv[ARRAY_SIZE(start) + i] = words[i];

	int streams[] = { STREAM_KEPT, write_end, recorder->messages_fd };
	int errnum = spawn_with_streams(self, argv, streams, &recorder->pid);
	return errnum ? tracer_error_create(errnum, "run %s", self) : NULL;
}

void recorder_interrupt(const struct recorder *recorder)
{
	if (recorder->pid)
		kill(recorder->pid, SIGTERM);
}

int recorder_wait(struct recorder *recorder)
{
	int status = 0;
	waitpid(recorder->pid, &status, 0);
	recorder->pid = 0;
	char messages[MESSAGES_LIMIT];
	ssize_t size = status ? pread(recorder->messages_fd, messages, sizeof(messages), 0) : 0;
	if (size > 0)
		write_all(STDERR_FILENO, messages, (size_t)size);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

void recorder_deinit(struct recorder *recorder)
{
	recorder_interrupt(recorder);
	close_if_open(&recorder->trace_fd);
	if (recorder->pid)
		waitpid(recorder->pid, NULL, 0);
	close_if_open(&recorder->messages_fd);
}
