#include "record/child.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/command.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static int program_check(const char *path)
{
	struct stat st;
	if (stat(path, &st) < 0 || access(path, X_OK) < 0)
		return errno;
	return S_ISDIR(st.st_mode) ? EISDIR : 0;
}

struct tracer_error *program_find(const char *name, char **ret)
{
	if (strchr(name, '/')) {
		int problem = program_check(name);
		if (problem)
			return tracer_error_create(problem, "cannot run %s", name);
		*ret = strdup(name);
		return *ret ? NULL : tracer_error_nomem();
	}
	for (const char *next = getenv("PATH") ?: "/usr/bin:/bin";; next++) {
		int size = (int)strcspn(next, ":");
		scoped_free char *path = NULL;
		if (asprintf(&path, "%.*s/%s", size ?: 1, size ? next : ".", name) < 0)
			return tracer_error_nomem();
		if (!program_check(path)) {
			*ret = take_ptr(path);
			return NULL;
		}
		next += size;
		if (!*next)
			return tracer_error_create(
				-ENOENT, "%s: command not found; check PATH, or give its path",
				name);
	}
}

static _Noreturn void child_run(const struct child_spec *spec, int gate, int ready)
{
	/* Under Yama only an ancestor may attach, and the daemon's check runs in none. */
	struct ucred daemon = { 0 };
	getsockopt(spec->socket, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){ sizeof(daemon) });
	prctl(PR_SET_PTRACER, daemon.pid ? (unsigned long)daemon.pid : PR_SET_PTRACER_ANY);
	close(spec->socket);
	close(ready);
	char go;
	ssize_t got = TEMP_FAILURE_RETRY(read(gate, &go, 1));
	if (got < 0)
		cli_fail(tracer_error_create(errno, "wait for the recording to begin"));
	if (got != 1)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_PTRACER, 0);
	if (spec->stdout_taken)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	sigprocmask(SIG_SETMASK, spec->mask, NULL);
	spec->before_exec(spec->arg);
	/* The path has a slash, so this is one execve, unless it is a script without #!. */
	execvp(spec->program, *spec->argv);
	int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	cli_fail(tracer_error_create(errno, "cannot run %s", spec->program));
	_exit(status);
}

struct tracer_error *child_start(struct child *child, const struct child_spec *spec)
{
	int gate[2], ready[2];
	if (pipe2(gate, O_CLOEXEC) < 0)
		return tracer_error_create(errno, "create a pipe");
	scoped_fd held_end = gate[0];
	child->gate = gate[1];
	if (pipe2(ready, O_CLOEXEC) < 0)
		return tracer_error_create(errno, "create a pipe");
	scoped_fd waiting_end = ready[0];
	pid_t pid = fork();
	if (!pid) {
		close(child->gate);
		child_run(spec, held_end, ready[1]);
	}
	close_if_open(&ready[1]);
	if (pid < 0)
		return tracer_error_create(errno, "start %s", spec->program);
	child->pid = pid;
	char none;
	return read(waiting_end, &none, 1) < 0 ? tracer_error_create(errno, "read a pipe") : NULL;
}

struct tracer_error *child_release(struct child *child)
{
	/* If it has been killed meanwhile, its exit is about to be noticed. */
	if (child->gate >= 0 && write(child->gate, "", 1) < 0)
		return errno == EPIPE ? NULL : tracer_error_create(errno, "start the command");
	close_if_open(&child->gate);
	return NULL;
}

bool child_reap(struct child *child)
{
	int status;
	if (!child->pid || waitpid(child->pid, &status, WNOHANG) <= 0 || WIFSTOPPED(status))
		return false;
	child->pid = 0;
	child->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	return true;
}

void child_cancel(struct child *child)
{
	if (child->gate < 0)
		return;
	close_if_open(&child->gate);
	if (child->pid)
		waitpid(child->pid, NULL, 0);
	child->pid = 0;
}
