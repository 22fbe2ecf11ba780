#include "collector/probes/bindings.h"

#include <sys/stat.h>

#include "base/map_owned.h"
#include "base/util.h"
#include "collector/probes/changed_code.h"
#include "collector/probes/file_groups.h"
#include "sys/procfs.h"

/* A child's birth is timed a little after it has copied its parent's events. */
#define FORK_MARGIN_NS (20 * MSEC)
#define ANCESTOR_LIMIT 64

/* Closing its descriptors takes the probes from the heirs too, so it lasts as long as any does. */
struct binding {
	size_t references;
	struct probed_file *file;
	uint64_t since;
	descriptors fds;
	size_t site_count; /* Fewer than the file's if some are patched. */
};

struct bound_process {
	descriptors anchors; /* For the probes that it has inherited; see uprobe_event_anchor(). */
	VEC(struct binding *) bindings;
	VEC(struct probed_file *)
	mapped; /* Those of the files that it, not only a child, has run. */
};

/* In reverse, so that no entry is seen whose return would be missed. */
static void binding_close(struct binding *binding)
{
	while (binding->fds.count)
		close(binding->fds.items[--binding->fds.count]);
}

static void binding_put(struct binding *binding)
{
	if (--binding->references)
		return;
	binding_close(binding);
	vec_deinit(&binding->fds);
	free(binding);
}

/* Whether it had the file's probes. NULL stands for every file. */
static bool process_release(struct bound_process *process, const struct probed_file *file)
{
	size_t kept = 0, count = process->bindings.count;
	vec_for_each(&process->mapped, mapped) {
		if (!file || *mapped == file)
			(*mapped)->users--;
		else
			process->mapped.items[kept++] = *mapped;
	}
	process->mapped.count = kept;
	kept = 0;
	vec_for_each(&process->bindings, binding) {
		if (!file || (*binding)->file == file)
			binding_put(*binding);
		else
			process->bindings.items[kept++] = *binding;
	}
	process->bindings.count = kept;
	return kept < count;
}

static struct bound_process *process_get(struct bindings *bindings, uint32_t pid)
{
	return map_get_zeroed(&bindings->processes, pid, sizeof(struct bound_process));
}

static struct tracer_error *process_bind(struct bindings *bindings, struct bound_process *process,
					 struct probed_file *file, uint32_t pid)
{
	struct binding *binding = calloc(1, sizeof(*binding));
	if (!binding || !vec_push(&process->bindings, binding)) {
		free(binding);
		return tracer_error_nomem();
	}
	*binding = (struct binding){ 1, file };
	if (bindings->suspended)
		return NULL;
	scoped_fd lock = patchers_exclude(pid);
	scoped_vec site_groups groups = { 0 };
	struct tracer_error *gaps =
		file_groups_choose(bindings->files, file, &bindings->processes, pid, &groups);
	struct tracer_error *err =
		site_groups_bind(&groups, &bindings->files->setup, pid, &binding->fds);
	vec_for_each(&groups, group)
		binding->site_count += group->sites.count;
	file->is_patched |= binding->site_count < file->site_count;
	binding->since = now_ns();
	if (err)
		tracer_error_destroy(gaps);
	return err ?: gaps;
}

static struct tracer_error *process_note_mapped(struct bound_process *process,
						struct probed_file *file)
{
	vec_for_each(&process->mapped, mapped)
		if (*mapped == file)
			return NULL;
	if (!vec_push(&process->mapped, file))
		return tracer_error_nomem();
	file->users++;
	return NULL;
}

static struct tracer_error *file_bind(struct bindings *bindings, struct probed_file *file,
				      uint32_t pid)
{
	struct bound_process *process = process_get(bindings, pid);
	if (!process)
		return tracer_error_nomem();
	if (!file->site_count)
		return NULL;
	/* Probes outlast an exec, and apply again if the new program maps the file. */
	vec_for_each(&process->bindings, binding)
		if ((*binding)->file == file)
			return NULL;
	if (bindings_skip(bindings, pid))
		return NULL;
	bindings->made++;
	return process_bind(bindings, process, file, pid);
}

/* A file that is mapped anew, as after an exec, has no patches. */
static struct tracer_error *process_complete(struct bindings *bindings,
					     struct bound_process *process,
					     struct probed_file *file, uint32_t pid)
{
	size_t most = 0;
	vec_for_each(&process->bindings, binding)
		if ((*binding)->file == file)
			most = MAX(most, (*binding)->site_count);
	if (most == file->site_count)
		return NULL;
	TRY(process_bind(bindings, process, file, pid));
	bindings->made += process->bindings.items[process->bindings.count - 1]->site_count > most;
	return NULL;
}

struct tracer_error *bindings_add(struct bindings *bindings, struct probed_file *file, uint32_t pid)
{
	struct bound_process *process = process_get(bindings, pid);
	if (process && file->site_count)
		TRY(process_note_mapped(process, file));
	size_t made = bindings->made;
	TRY(file_bind(bindings, file, pid));
	bool was_bound = bindings->made == made && !bindings->suspended;
	return pid && file->is_patched && was_bound ? process_complete(bindings, process, file, pid)
						    : NULL;
}

struct tracer_error *bindings_add_ancestors(struct bindings *bindings, struct probed_file *file,
					    uint32_t pid)
{
	for (int i = 0; i < ANCESTOR_LIMIT && !bindings->files->setup.threads_only &&
			(pid = procfs_parent(pid)) && map_find(&bindings->processes, pid);
	     i++)
		TRY(file_bind(bindings, file, pid));
	return NULL;
}

struct tracer_error *bindings_fork(struct bindings *bindings, uint32_t parent_pid, uint32_t pid,
				   uint64_t birth)
{
	const struct bound_process *parent = map_get(&bindings->processes, parent_pid);
	struct bound_process *child = process_get(bindings, pid);
	if (!child)
		return tracer_error_nomem();
	if (!parent || parent == child)
		return NULL;
	vec_for_each(&parent->mapped, file)
		TRY(process_note_mapped(child, *file));
	scoped_fd anchor = parent->bindings.count ? uprobe_event_anchor(pid) : -1;
	if (anchor >= 0 && vec_push(&child->anchors, anchor))
		(void)take_fd(anchor);
	for (size_t i = 0; i < parent->bindings.count; i++) {
		struct binding *binding = parent->bindings.items[i];
		bindings->made += birth < binding->since;
		if (birth < binding->since + FORK_MARGIN_NS) {
			TRY(process_bind(bindings, child, binding->file, pid));
			/* Only the first generation is in doubt. */
			if (birth >= binding->since)
				child->bindings.items[child->bindings.count - 1]->since = 0;
		}
		if (birth < binding->since)
			continue;
		if (!vec_push(&child->bindings, binding))
			return tracer_error_nomem();
		binding->references++;
	}
	return NULL;
}

/* The kernel takes a task's perf events away when an exec makes it undumpable. */
static bool exec_was_privileged(uint32_t pid)
{
	char path[32];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	return !stat(path, &status) && (status.st_uid != procfs_status_id(pid, "Uid", 0) ||
					status.st_gid != procfs_status_id(pid, "Gid", 0));
}

struct tracer_error *bindings_exec(struct bindings *bindings, uint32_t pid)
{
	struct bound_process *process = map_get(&bindings->processes, pid);
	size_t count = process ? process->bindings.count : 0;
	if (!count || !exec_was_privileged(pid))
		return NULL;
	bindings->made++;
	for (size_t i = 0; i < count; i++)
		TRY(process_bind(bindings, process, process->bindings.items[i]->file, pid));
	return NULL;
}

void bindings_suspend(struct bindings *bindings)
{
	bindings->suspended = true;
	map_for_each(&bindings->processes, entry) {
		struct bound_process *process = entry->pointer;
		if (process)
			vec_for_each(&process->bindings, binding)
				binding_close(*binding);
	}
}

/* What it had inherited is gone, so it gets a binding of its own for each file. */
static struct tracer_error *process_resume(struct bindings *bindings, struct bound_process *process,
					   uint32_t pid)
{
	scoped_vec VEC(struct probed_file *) files = { 0 };
	vec_for_each(&process->bindings, binding)
		if (!vec_push(&files, (*binding)->file))
			return tracer_error_nomem();
	while (process->bindings.count)
		binding_put(process->bindings.items[--process->bindings.count]);
	size_t made = bindings->made;
	vec_for_each(&files, file)
		TRY(file_bind(bindings, *file, pid));
	bindings->made = made;
	return NULL;
}

struct tracer_error *bindings_resume(struct bindings *bindings)
{
	bindings->suspended = false;
	scoped_vec VEC(uint32_t) pids = { 0 };
	map_for_each(&bindings->processes, entry)
		if (entry->pointer && !vec_push(&pids, (uint32_t)entry->key))
			return tracer_error_nomem();
	vec_for_each(&pids, pid)
		TRY(process_resume(bindings, map_get(&bindings->processes, *pid), *pid));
	return NULL;
}

static void process_destroy(struct bound_process *process)
{
	if (!process)
		return;
	process_release(process, NULL);
	vec_for_each(&process->anchors, fd)
		close(*fd);
	vec_deinit(&process->anchors);
	vec_deinit(&process->bindings);
	vec_deinit(&process->mapped);
	free(process);
}

void bindings_exit(struct bindings *bindings, uint32_t pid)
{
	process_destroy(map_get(&bindings->processes, pid));
	map_remove(&bindings->processes, pid);
}

/*
 * The kernel binds a probe to an inode and an offset, and remembers the instruction that was there.
 * In a file that has been written over, it would corrupt the new code. And a deleted file keeps its
 * room on the disk for as long as it is open here.
 */
struct tracer_error *bindings_review(struct bindings *bindings)
{
	struct probed_file *file = probed_files_find_outdated(bindings->files);
	if (!file)
		return NULL;
	scoped_vec VEC(uint32_t) pids = { 0 };
	if (!vec_reserve(&pids, bindings->processes.count))
		return tracer_error_nomem();
	struct stat status;
	bool abandoned = !file->users && !fstat(file->fd, &status) && !status.st_nlink;
	map_for_each(&bindings->processes, entry)
		if (process_release(entry->pointer, file) && !abandoned)
			(void)vec_push(&pids, (uint32_t)entry->key);
	scoped_fd fd = take_fd(file->fd);
	probed_files_forget(bindings->files, file);
	if (pids.count)
		TRY(probed_files_get(bindings->files, fd, &file));
	vec_for_each(&pids, pid)
		TRY(bindings_add(bindings, file, *pid));
	return bindings_review(bindings);
}

void bindings_deinit(struct bindings *bindings)
{
	map_for_each(&bindings->processes, entry)
		process_destroy(entry->pointer);
	map_deinit(&bindings->processes);
}
