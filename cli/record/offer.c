#include "record/offer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/spawn.h"
#include "programs.h"
#include "record/call_symbols.h"
#include "symbols/finder.h"

struct tracer_error *file_offer(struct record_session *session, const char *source,
				const char *path)
{
	char magic[4];
	scoped_fd fd = open_regular(path);
	if (fd < 0 || session->request.fd_count >= CALL_FILE_LIMIT ||
	    pread(fd, magic, sizeof(magic), 0) != sizeof(magic) || memcmp(magic, "\177ELF", 4) != 0)
		return NULL;
	TRY(message_add_fd(&session->request, source, fd));
	char real[PATH_MAX];
	if (strcmp(source, "calls") != 0)
		return NULL;
	return call_symbols_offer(session, fd, realpath(path, real) ?: path);
}

/* What the loader lists for the program, which it does not run; NULL if it cannot. */
static FILE *libraries_list(const char *program)
{
	char path[PATH_MAX];
	scoped_fd output = memfd_create("libraries", MFD_CLOEXEC);
	if (output < 0 || !realpath(program, path))
		return NULL;
	pid_t pid;
	char *argv[] = { DYNAMIC_LOADER, "--list", path, NULL };
	int failed = spawn_with_streams(DYNAMIC_LOADER, argv,
					(int[]){ STREAM_KEPT, output, STREAM_NULL }, &pid);
	if (failed || waitpid(pid, NULL, 0) < 0 || lseek(output, 0, SEEK_SET) < 0)
		return NULL;
	FILE *list = fdopen(output, "r");
	if (list)
		take_fd(output);
	return list;
}

static struct tracer_error *program_offer(struct record_session *session, const char *source,
					  const char *program)
{
	TRY(file_offer(session, source, program));
	scoped_file *list = libraries_list(program);
	scoped_free char *line = NULL;
	for (size_t capacity = 0; list && getline(&line, &capacity, list) > 0;) {
		char *path = strchr(line, '/'), *address = strrchr(line, '(');
		if (!path || address <= path)
			continue;
		address[-1] = 0;
		TRY(file_offer(session, source, path));
	}
	return NULL;
}

/* A program that a wrapper such as env runs, or a plug-in, is often among the arguments. */
struct tracer_error *command_offer(struct record_session *session, const char *source)
{
	TRY(program_offer(session, source, session->program));
	for (char **word = session->argv + 1; *word && word < session->argv + CALL_FILE_LIMIT;
	     word++)
		TRY(file_offer(session, source, *word));
	return NULL;
}
