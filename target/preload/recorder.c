/*
 * Runs `tracectl record` on the host, out of its sight: in a session of its own, not as its child,
 * with none of its descriptors, and leaving it none.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "preload.h"

#define ARGUMENT_LIMIT 32
#define READY_FD 3
#define PATIENCE_MS 30000
#define FINISH_RETRY_MS 250
#define STRINGIFY(x) #x
#define TEXT_OF(x) STRINGIFY(x)

enum verbosity {
	SILENT,
	FAILURES,
	EVERYTHING,
};

/* On the heap, since the calling thread's stack may be small. */
struct launch {
	char program[PATH_MAX], output[PATH_MAX], pid[16];
	const char *argv[ARGUMENT_LIMIT];
	size_t argc;
	char **envp;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	pid_t recorder;
	int errnum;
	_Alignas(16) char stack[64 * KIB];
};

static const char *setting(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

static enum verbosity verbosity(void)
{
	const char *value = setting("TRACER_VERBOSE");
	return !value || !strcmp(value, "1") ? FAILURES : !strcmp(value, "0") ? SILENT : EVERYTHING;
}

/* Beside the library as in the build directory, or in the bin beside its lib; else in PATH. */
static void program_find(char program[PATH_MAX])
{
	static const char *const places[] = { "", "/../bin", "/../../bin" };
	Dl_info self;
	scoped_free char *library = NULL;
	if (dladdr((void *)program_find, &self))
		library = realpath(self.dli_fname, NULL);
	for (size_t i = 0; library && i < ARRAY_SIZE(places); i++) {
		snprintf(program, PATH_MAX, "%.*s%s/tracectl",
			 (int)(strrchr(library, '/') - library), library, places[i]);
		if (access(program, X_OK) == 0)
			return;
	}
	snprintf(program, PATH_MAX, "tracectl");
}

static void argument_add(struct launch *launch, const char *option, const char *value)
{
	if (!value)
		return;
	launch->argv[launch->argc++] = option;
	launch->argv[launch->argc++] = value;
}

static void arguments_build(struct launch *launch, bool paused)
{
	snprintf(launch->pid, sizeof(launch->pid), "%d", getpid());
	const char *output = setting("TRACER_OUTPUT") ?: "trace.trc", *hole = strstr(output, "%p");
	snprintf(launch->output, sizeof(launch->output), "%.*s%s%s",
		 (int)(hole ? (size_t)(hole - output) : strlen(output)), output,
		 hole ? launch->pid : "", hole ? hole + 2 : "");

	argument_add(launch, launch->program, "record");
	argument_add(launch, "-p", launch->pid);
	argument_add(launch, "-o", launch->output);
	argument_add(launch, "--ready-fd", TEXT_OF(READY_FD));
	argument_add(launch, "-e", setting("TRACER_EVENTS"));
	argument_add(launch, "--interval", setting("TRACER_INTERVAL"));
	argument_add(launch, "--max-samples", setting("TRACER_MAX_SAMPLES"));
	if (!strcmp(setting("TRACER_BACKTRACE") ?: "1", "0"))
		launch->argv[launch->argc++] = "--no-stacks";
	if (paused)
		launch->argv[launch->argc++] = "--paused";
}

static bool variable_is(const char *entry, const char *name)
{
	return !strncmp(entry, name, strlen(name)) && entry[strlen(name)] == '=';
}

/* /etc/ld.so.preload puts the library into tracectl too, where it must not start another. */
static char **environment_build(void)
{
	size_t count = 0, kept = 0;
	while (environ && environ[count])
		count++;
	char **envp = calloc(count + 1, sizeof(*envp));
	for (size_t i = 0; envp && i < count; i++)
		if (!variable_is(environ[i], "LD_PRELOAD") &&
		    !variable_is(environ[i], "TRACER_AUTOSTART"))
			envp[kept++] = environ[i];
	return envp;
}

/* The go-between, whose exit leaves the recorder to init. It shares the host's memory. */
static int middle_main(void *arg)
{
	struct launch *launch = arg;
	launch->errnum = posix_spawnp(&launch->recorder, launch->program, &launch->actions,
				      &launch->attributes, (char **)launch->argv, launch->envp);
	return 0;
}

/* A child with no exit signal raises no SIGCHLD, and a plain wait() does not see it. */
static int middle_run(struct launch *launch)
{
	sigset_t all, previous;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	pid_t middle = clone(middle_main, launch->stack + sizeof(launch->stack),
			     CLONE_VM | CLONE_VFORK, launch);
	if (middle < 0)
		launch->errnum = errno;
	else
		waitpid(middle, NULL, __WCLONE);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	/* No pid comes back if the go-between was killed, and kill(0) would hit the host. */
	return launch->errnum ?: launch->recorder > 0 ? 0 : ECHILD;
}

/* Returns 0 or an errno. Both descriptors are above READY_FD. */
static int launch_spawn(struct launch *launch, int ready, int messages)
{
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_t *attributes = &launch->attributes;
	posix_spawn_file_actions_t *actions = &launch->actions;
	posix_spawnattr_init(attributes);
	posix_spawnattr_setsigmask(attributes, &none);
	posix_spawnattr_setsigdefault(attributes, &all);
	posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						     POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(actions);
	bool failed = posix_spawn_file_actions_addopen(actions, 0, "/dev/null", O_RDWR, 0) ||
		      posix_spawn_file_actions_adddup2(actions, 0, 1) ||
		      posix_spawn_file_actions_adddup2(actions, messages, 2) ||
		      posix_spawn_file_actions_adddup2(actions, ready, READY_FD) ||
		      posix_spawn_file_actions_addclosefrom_np(actions, READY_FD + 1);
	int errnum = failed ? ENOMEM : middle_run(launch);
	posix_spawn_file_actions_destroy(actions);
	posix_spawnattr_destroy(attributes);
	return errnum;
}

/* Consumes fd. */
static int descriptor_raise(int fd)
{
	scoped_fd low = fd;
	return low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, READY_FD + 1);
}

static bool readable_within(int fd, int timeout_ms)
{
	uint64_t deadline = now_ns() + (uint64_t)timeout_ms * MSEC;
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	for (uint64_t now; (now = now_ns()) < deadline;)
		if (poll(&wanted, 1, (int)((deadline - now) / MSEC) + 1) > 0)
			return true;
	return false;
}

/* Gives what the recorder said, or else errnum. A closed pipe on stderr must not kill the host. */
static void failure_report(struct launch *launch, int messages, int errnum)
{
	char *said = launch->stack;
	ssize_t size = pread(messages, said, 4 * KIB, 0);
	struct pollfd out = { .fd = STDERR_FILENO, .events = POLLOUT };
	if (verbosity() == SILENT || poll(&out, 1, 0) != 1 || out.revents != POLLOUT)
		return;
	if (size > 0 && verbosity() == FAILURES)
		dprintf(STDERR_FILENO, "libtracer-preload: not recording: %.*s", (int)size, said);
	else
		dprintf(STDERR_FILENO, "libtracer-preload: not recording: %s: %s\n",
			launch->program, errnum ? strerror(errnum) : "it did not start");
}

/* Where the recorder's messages go. */
static int messages_open(void)
{
	int fd = verbosity() == EVERYTHING ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, READY_FD + 1)
					   : -1;
	return fd >= 0 ? fd : descriptor_raise(memfd_create("tracectl", MFD_CLOEXEC));
}

static pid_t launch_run(struct launch *launch)
{
	int ends[2] = { -1, -1 };
	int errnum = pipe2(ends, O_CLOEXEC) < 0 ? errno : 0;
	scoped_fd ready = descriptor_raise(ends[0]);
	scoped_fd ready_end = descriptor_raise(ends[1]);
	scoped_fd messages = messages_open();
	if (!errnum)
		errnum = ready < 0 || ready_end < 0 || messages < 0
				 ? EMFILE
				 : launch_spawn(launch, ready_end, messages);
	close_if_open(&ready_end);

	char byte;
	if (!errnum && !readable_within(ready, PATIENCE_MS)) {
		kill(launch->recorder, SIGKILL);
		errnum = ETIMEDOUT;
	}
	if (!errnum && read(ready, &byte, 1) == 1)
		return launch->recorder;
	failure_report(launch, messages, errnum);
	return 0;
}

pid_t recorder_start(bool paused)
{
	/* The environment must not choose what a set-user-ID program runs and writes. */
	if (getauxval(AT_SECURE))
		return 0;
	scoped_free struct launch *launch = calloc(1, sizeof(*launch));
	scoped_free char **envp = environment_build();
	if (!launch || !envp)
		return 0;
	launch->envp = envp;
	program_find(launch->program);
	arguments_build(launch, paused);
	return launch_run(launch);
}

/* The recorder may have ended long ago, and its pid gone to another. */
static bool is_recorder(pid_t pid)
{
	char path[32], name[16] = "";
	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd >= 0 && read(fd, name, sizeof(name) - 1) > 0 && !strcmp(name, "tracectl\n");
}

void recorder_finish(pid_t recorder)
{
	scoped_fd process = (int)syscall(SYS_pidfd_open, recorder, 0);
	if (process < 0 || !is_recorder(recorder))
		return;
	/* Unlike a signal, this still arrives after a change of user. A full ring can drop it. */
	for (int waited = 0; waited < PATIENCE_MS; waited += FINISH_RETRY_MS) {
		control_call(CONTROL_FINISH, (uint64_t)recorder, 0);
		if (readable_within(process, FINISH_RETRY_MS))
			return;
	}
}
