#include "record/patch_keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "patch/patcher.h"
#include "sys/memfd.h"
#include "sys/procfs.h"

#define PASS_LIMIT 8
#define DETACH_TRIES 3

/* What a process shares with the children that have inherited its patches; 0 if it has gone. */
static uint64_t program_of(uint32_t pid)
{
	char path[32];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%u/exe", pid);
	return stat(path, &status) < 0 ? 0 : hash_number(status.st_dev) ^ status.st_ino;
}

void patch_keeper_tell(const struct patch_keeper *keeper, uint32_t pid)
{
	uint64_t program = program_of(pid);
	if (program)
		write_all(keeper->busy, &program, sizeof(program));
}

/* Closing is not enough, since a process that was forked meanwhile may have the pipe too. */
void patch_keeper_release(struct patch_keeper *keeper)
{
	if (keeper->busy >= 0)
		write_all(keeper->busy, &(uint64_t){ 0 }, sizeof(uint64_t));
	close_if_open(&keeper->busy);
}

static bool process_detach(uint32_t pid, const struct hook_files *files)
{
	bool is_clean = false;
	for (int tries = 0; tries < DETACH_TRIES && !is_clean; tries++) {
		struct inject *inject = NULL;
		struct tracer_error *err =
			inject_open(pid, &inject) ?: patches_detach(inject, files);
		is_clean = !err || tracer_error_errno(err) == ESRCH;
		tracer_error_destroy(err);
		inject_close(inject);
	}
	return is_clean;
}

/* A child may have lost its parent, or be born while its parent is still patched. */
static bool all_detach(const struct map *programs, const struct hook_files *files)
{
	scoped(map_deinit) struct map seen = { 0 };
	bool is_clean = true, found = programs->count;
	for (int pass = 0; pass < PASS_LIMIT && found; pass++) {
		scoped_vec struct id_list pids = { 0 };
		tracer_error_destroy(procfs_processes(&pids));
		found = false;
		vec_for_each(&pids.ids, pid) {
			if (map_find(&seen, *pid) || !map_insert(&seen, *pid) ||
			    !map_find(programs, program_of(*pid)) ||
			    !memfd_is_mapped_by(files->ring, *pid))
				continue;
			is_clean &= process_detach(*pid, files);
			found = true;
		}
	}
	return is_clean;
}

static int fd_move(int fd, int floor)
{
	return fcntl(fd, F_DUPFD, floor);
}

static _Noreturn void keeper_run(struct hook_files files, int gate, int busy)
{
	/* Whoever reads tracectl's output must not be kept waiting for this process. */
	int *kept[] = { &files.ring, &gate, &busy }, count = (int)ARRAY_SIZE(kept);
	for (int i = 0; i < count; i++)
		*kept[i] = fd_move(*kept[i], count);
	for (int i = 0; i < count; i++)
		*kept[i] = dup2(*kept[i], i);
	close_range((unsigned)count, ~0U, 0);
	setsid();
	struct map programs = { 0 };
	for (uint64_t program;
	     TEMP_FAILURE_RETRY(read(busy, &program, sizeof(program))) > 0 && program;)
		map_insert(&programs, program);
	if (programs.count)
		TEMP_FAILURE_RETRY(poll(&(struct pollfd){ gate, POLLRDHUP }, 1, -1));
	if (programs.count)
		hook_files_retire(&files);
	_exit(!all_detach(&programs, &files));
}

struct tracer_error *patch_keeper_start(struct patch_keeper *keeper, const struct hook_files *files,
					int gate)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return tracer_error_create(errno, "create a pipe");
	scoped_fd keepers_end = ends[0];
	keeper->busy = ends[1];
	if ((keeper->pid = fork()) < 0)
		return tracer_error_create(errno, "start a process to take the patches out");
	if (!keeper->pid)
		keeper_run(*files, gate, keepers_end);
	return NULL;
}

bool patch_keeper_wait(struct patch_keeper *keeper)
{
	int status = 0;
	patch_keeper_release(keeper);
	if (keeper->pid > 0)
		TEMP_FAILURE_RETRY(waitpid(keeper->pid, &status, 0));
	return !status;
}
