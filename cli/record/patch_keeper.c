#include "record/patch_keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/io.h"
#include "patch/patcher.h"

#define DETACH_TRIES 3

void patch_keeper_tell(const struct patch_keeper *keeper, uint32_t pid)
{
	write_all(keeper->busy, &pid, sizeof(pid));
}

/* Closing is not enough, since a process that was forked meanwhile may have the pipe too. */
void patch_keeper_release(struct patch_keeper *keeper)
{
	if (keeper->busy >= 0)
		patch_keeper_tell(keeper, 0);
	close_if_open(&keeper->busy);
}

static bool process_detach(struct keeper *keeper, uint32_t pid, bool is_held)
{
	const struct hook_files *files = &((struct patch_keeper *)keeper)->files;
	bool is_clean = false;
	for (int tries = 0; tries < DETACH_TRIES && !is_clean; tries++) {
		struct inject *inject = NULL;
		struct tracer_error *err =
			inject_open(pid, &inject) ?: patches_detach(inject, files, is_held);
		is_clean = !err || tracer_error_errno(err) == ESRCH;
		tracer_error_destroy(err);
		inject_close(inject);
	}
	return is_clean;
}

static bool end_await(struct keeper *keeper, int timeout_ms)
{
	struct pollfd gate = { ((struct patch_keeper *)keeper)->gate, POLLRDHUP };
	return TEMP_FAILURE_RETRY(poll(&gate, 1, timeout_ms));
}

static _Noreturn void keeper_run(struct patch_keeper *patches, int busy)
{
	struct keeper *keeper = &patches->keeper;
	keeper_isolate(keeper, patches->gate, busy);
	for (uint32_t pid; TEMP_FAILURE_RETRY(read(busy, &pid, sizeof(pid))) > 0 && pid;)
		map_insert(&keeper->changed, pid);
	if (keeper->changed.count) {
		keeper_guard(keeper);
		hook_files_retire(&patches->files);
	}
	_exit(!keeper_sweep(keeper));
}

struct tracer_error *patch_keeper_start(struct patch_keeper *keeper, const struct hook_files *files,
					int gate)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return tracer_error_create(errno, "create a pipe");
	scoped_fd keepers_end = ends[0];
	keeper->busy = ends[1];
	keeper->files = *files;
	keeper->gate = gate;
	keeper->keeper.what = WITHDRAWN_PATCHES;
	keeper->keeper.mark = files->ring;
	keeper->keeper.await_end = end_await;
	keeper->keeper.detach = process_detach;
	if ((keeper->pid = fork()) < 0)
		return tracer_error_create(errno, "start a process to take the patches out");
	if (!keeper->pid)
		keeper_run(keeper, keepers_end);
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
