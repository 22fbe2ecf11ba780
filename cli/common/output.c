#include "common/output.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "text/safe.h"

/* Whether the path stands for an open descriptor, as /dev/stdout and /dev/fd/3 do. */
static bool is_descriptor_link(const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
	struct stat st;
	if (lstat(path, &st) < 0 || !S_ISLNK(st.st_mode))
		return false;
	scoped_fd fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
	return fd < 0;
}

static void give_to_sudo_user(int fd)
{
	const char *uid = getenv("SUDO_UID"), *gid = getenv("SUDO_GID");
	if (geteuid() || !uid || !gid)
		return;
	/* Some file systems have no owners; the trace is worth more than its owner. */
	if (fchown(fd, (uid_t)strtoul(uid, NULL, 10), (gid_t)strtoul(gid, NULL, 10)) < 0)
		return;
}

static const char *output_advice(const struct output *output)
{
	return output->advice ?: "choose another with -o";
}

static struct tracer_error *open_temporary(struct output *output)
{
	const char *slash = strrchr(output->path, '/');
	int directory_size = slash ? (int)(slash + 1 - output->path) : 0;
	scoped_free char *name = NULL;
	if (asprintf(&name, "%.*s.tracer-XXXXXX", directory_size, output->path) < 0)
		return tracer_error_nomem();
	output->fd = mkostemp(name, O_CLOEXEC);
	if (output->fd < 0)
		return tracer_error_create(-errno, "cannot create %s: %m; %s", output->path,
					   output_advice(output));
	give_to_sudo_user(output->fd);
	output->temporary = take_ptr(name);
	output->named = true;
	return NULL;
}

struct tracer_error *output_open(struct output *output, const char *path)
{
	output->path = strdup(path);
	if (!output->path)
		return tracer_error_nomem();
	struct stat st;
	bool exists = !stat(path, &st);
	if (!strcmp(path, "-"))
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	else if (exists ? S_ISREG(st.st_mode) && !is_descriptor_link(path)
			: errno == ENOENT && *path)
		return open_temporary(output);
	else
		output->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	if (output->fd < 0)
		return tracer_error_create(-errno, "cannot write to %s: %m; %s",
					   output_name(output), output_advice(output));
	if (isatty(output->fd))
		return tracer_error_create(
			-ENOTTY, "%s is a terminal; %s", output_name(output),
			output->advice
				?: "a trace is binary, so redirect it, or name a file with -o");
	return NULL;
}

struct tracer_error *output_commit(struct output *output)
{
	if (!output->temporary)
		return NULL;
	scoped_free char *old = NULL;
	if (asprintf(&old, "%s.old", output->path) < 0)
		return tracer_error_nomem();
	if (rename(output->path, old) < 0 && errno != ENOENT)
		return tracer_error_create(-errno, "cannot rename %s to %s: %m; %s", output->path,
					   old, output_advice(output));
	if (rename(output->temporary, output->path) < 0)
		return tracer_error_create(errno, "create %s", output->path);
	free(take_ptr(output->temporary));
	return NULL;
}

void output_close(struct output *output)
{
	if (output->temporary)
		unlink(output->temporary);
	free(take_ptr(output->temporary));
	free(take_ptr(output->path));
	close_if_open(&output->fd);
}

bool output_is_stdout(const struct output *output)
{
	struct stat ours, standard;
	return !fstat(output->fd, &ours) && !fstat(STDOUT_FILENO, &standard) &&
	       !S_ISCHR(ours.st_mode) && ours.st_dev == standard.st_dev &&
	       ours.st_ino == standard.st_ino;
}

const char *output_name(const struct output *output)
{
	return strcmp(output->path, "-") ? output->path : "stdout";
}

void output_print_hint(const struct output *output)
{
	if (!output->named)
		return;
	scoped(buf_deinit) struct buf input = { 0 };
	if (strcmp(output->path, DEFAULT_TRACE_PATH) != 0) {
		text_put(&input, " -i ");
		text_put_shell_word(&input, output->path);
	}
	fprintf(stderr, "Next: tracectl report%s\n", text_string(&input));
}
