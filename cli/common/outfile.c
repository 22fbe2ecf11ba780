#include "common/outfile.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "format/chunk.h"

static const char *volatile unfinished_path;

static void unfinished_remove(int signal)
{
	if (unfinished_path)
		unlink(unfinished_path);
	raise(signal);
}

/* A signal that is ignored or handled already does not end us. */
static void unfinished_guard(int signal)
{
	struct sigaction action = { .sa_handler = unfinished_remove,
				    .sa_flags = (int)SA_RESETHAND };
	struct sigaction current;
	if (!sigaction(signal, NULL, &current) && current.sa_handler == SIG_DFL)
		sigaction(signal, &action, NULL);
}

static bool file_is_trace(const char *path)
{
	char magic[TRACE_MAGIC_SIZE];
	scoped_fd fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd >= 0 && pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
	       !memcmp(magic, TRACE_MAGIC, sizeof(magic));
}

struct tracer_error *outfile_open(struct outfile *file, const char *path)
{
	if (!strcmp(path, "-")) {
		file->stream = stdout;
		return NULL;
	}
	/* --html and --flamegraph name such files too. */
	file->output.advice = "name another file to write";
	TRY(output_open(&file->output, path));
	/* `report --html trace.trc` is an easy slip, and a recording cannot be made again. */
	if (file->output.temporary && file_is_trace(path))
		return tracer_error_create(-EINVAL, "%s is a trace; %s", path, file->output.advice);
	unfinished_path = file->output.temporary;
	unfinished_guard(SIGINT);
	unfinished_guard(SIGTERM);
	unfinished_guard(SIGHUP);
	file->stream = fdopen(file->output.fd, "w");
	if (!file->stream)
		return tracer_error_create(errno, "open %s", path);
	file->output.fd = -1;
	return NULL;
}

struct tracer_error *outfile_commit(struct outfile *file)
{
	if (fflush(file->stream) == EOF || ferror(file->stream))
		return tracer_error_create(errno ?: EIO, "write %s",
					   file->output.path ?: "to stdout");
	unfinished_path = NULL;
	return output_commit(&file->output);
}

void outfile_close(struct outfile *file)
{
	unfinished_path = NULL;
	if (file->stream && file->stream != stdout)
		fclose(file->stream);
	file->stream = NULL;
	output_close(&file->output);
}
