#include "shared/access.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "sys/procfs.h"

bool access_is_privileged(uid_t uid)
{
	return !uid || uid == geteuid();
}

/* The greatest of what the rows of its options and sources ask for. */
struct recording_need {
	enum right right;
	char purpose[96];
};

static void need_raise(struct recording_need *total, struct need need, const char *prefix,
		       const char *name)
{
	if (need.right >= total->right)
		return;
	total->right = need.right;
	snprintf(total->purpose, sizeof(total->purpose), "%s%s", need.purpose ?: prefix,
		 need.purpose ? "" : name);
}

static bool source_may_go(const struct recording *recording, const struct source_spec *source)
{
	return source->is_dispensable && recording_source(recording, 1);
}

static struct recording_need recording_need(const struct recording *recording)
{
	struct recording_need total = { RIGHT_READ };
	for (const struct option_spec *spec = record_options; spec->name; spec++)
		if (option_given(recording->options, option_key(spec).text))
			need_raise(&total, (struct need){ spec->right }, "use --", spec->name);
	recording_for_each_source(recording, source) {
		struct need need = { source_may_go(recording, source) ? RIGHT_READ
								      : source->right };
		if (source->refine)
			source->refine(&recording->request, &need);
		need_raise(&total, need, "use -e ", source->name);
	}
	return total;
}

static bool is_member(const struct credentials *client, gid_t group)
{
	for (size_t i = 0; i < client->groups.count; i++)
		if (client->groups.items[i] == group)
			return true;
	return client->gid == group;
}

struct tracer_error *access_check_request(const struct recording *recording, gid_t group)
{
	if (!recording->restricted)
		return NULL;
	struct recording_need need = recording_need(recording);
	if (need.right == RIGHT_ROOT)
		return tracer_error_create(-EPERM, "no permission: only root may %s; use sudo",
					   need.purpose);
	if (!recording->all && recording->cgroup_fd < 0)
		return NULL;
	if (!is_member(&recording->client, group))
		return tracer_error_create(
			-EPERM, "no permission: -a, --cgroup and --unit are for root and "
				"the system_wide_group of tracer.conf; use sudo, or -p "
				"with a process of your own");
	if (need.right == RIGHT_ATTACH)
		return tracer_error_create(-EPERM, "no permission: only root may probe the whole "
						   "system or a cgroup; use sudo, or -p");
	return NULL;
}

/* Raw calls: glibc's would look for the other threads of the process that forked. */
static bool become(const struct credentials *client)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	return !syscall(SYS_setgroups, client->groups.count, client->groups.items) &&
	       !syscall(SYS_setresgid, client->gid, client->gid, client->gid) &&
	       !syscall(SYS_setresuid, client->uid, client->uid, client->uid) &&
	       !syscall(SYS_capset, &header, none) && !prctl(PR_SET_DUMPABLE, 0);
}

/* Two calls that do little but make ptrace's checks, those of security modules included. */
static int try_thread(pid_t tid, bool attach)
{
	void *head;
	size_t size;
	if (syscall(SYS_get_robust_list, tid, &head, &size) < 0)
		return errno;
	char byte;
	struct iovec local = { &byte, 1 }, remote = { NULL, 1 };
	if (attach && process_vm_readv(tid, &local, 1, &remote, 1, 0) < 0 && errno != EFAULT)
		return errno == EPERM ? EACCES : errno;
	return 0;
}

/* 0, ESRCH if all have gone, EPERM without the read right, or EACCES without the attach right. */
static int try_threads(const struct id_list *threads, bool attach)
{
	int verdict = ESRCH;
	for (size_t i = 0; i < threads->ids.count; i++) {
		int result = try_thread((pid_t)threads->ids.items[i], attach);
		if (result && result != ESRCH)
			return result;
		verdict = result ? verdict : 0;
	}
	return verdict;
}

static struct tracer_error *explain(int verdict, uint32_t id)
{
	switch (verdict) {
	case 0:
		return NULL;
	case ESRCH:
		return tracer_error_create(-ESRCH, "process %u has ended", id);
	case EPERM:
		return tracer_error_create(-EPERM,
					   "no permission to trace process %u: it is another "
					   "user's, privileged, or not dumpable; use sudo",
					   id);
	case EACCES:
		return tracer_error_create(-EPERM,
					   "no permission to probe process %u: you may not attach "
					   "to it (see kernel.yama.ptrace_scope); use sudo, or "
					   "start it with `tracectl record -- COMMAND`",
					   id);
	default:
		return tracer_error_create(verdict, "check the permission to trace process %u", id);
	}
}

/* Every thread is tried: a leader that has exited no longer tells whether it was dumpable. */
static struct tracer_error *task_check(const struct recording *recording, uint32_t id, bool attach)
{
	scoped_vec struct id_list threads = { 0 };
	TRY(procfs_threads(id, &threads));
	pid_t helper = _Fork();
	if (helper < 0)
		return explain(errno, id);
	if (!helper) {
		close_range(0, ~0U, 0);
		_exit(become(&recording->client) ? try_threads(&threads, attach) : ENOTSUP);
	}
	int status;
	if (TEMP_FAILURE_RETRY(waitpid(helper, &status, 0)) < 0)
		return explain(errno, id);
	return explain(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR, id);
}

struct tracer_error *access_check_task(const struct recording *recording, uint32_t id)
{
	if (!recording->restricted)
		return NULL;
	return task_check(recording, id, recording_need(recording).right < RIGHT_READ);
}

/* A task that has ended has nothing more to show. */
static struct tracer_error *check_unless_ended(const struct recording *recording, uint32_t id)
{
	struct tracer_error *err = access_check_task(recording, id);
	if (!err || tracer_error_errno(err) != ESRCH ||
	    recording->pids.count + recording->tids.count == 1)
		return err;
	tracer_error_destroy(err);
	return NULL;
}

struct tracer_error *access_check_targets(const struct recording *recording)
{
	vec_for_each(&recording->pids, pid)
		TRY(check_unless_ended(recording, *pid));
	vec_for_each(&recording->tids, tid)
		TRY(check_unless_ended(recording, *tid));
	return NULL;
}

static bool may_attach_to_each(const struct recording *recording, const uint32_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct tracer_error *err = task_check(recording, ids[i], true);
		bool refused = err && tracer_error_errno(err) != ESRCH;
		tracer_error_destroy(err);
		if (refused)
			return false;
	}
	return true;
}

static bool may_attach(const struct recording *recording)
{
	return !recording->all && recording->cgroup_fd < 0 &&
	       may_attach_to_each(recording, recording->pids.items, recording->pids.count) &&
	       may_attach_to_each(recording, recording->tids.items, recording->tids.count) &&
	       may_attach_to_each(recording, recording->descendants.items,
				  recording->descendants.count);
}

struct tracer_error *access_drop_sources(struct recording *recording)
{
	for (const struct source_spec *source = source_specs; source->name; source++) {
		if (!recording->restricted || !recording_wants(recording, source->name) ||
		    !source_may_go(recording, source) || may_attach(recording))
			continue;
		events_remove(json_object_get(recording->options, "events"), source->name);
		TRY(recording_warn(
			recording,
			"%s are left out: reading them takes the right to attach to each "
			"target (see kernel.yama.ptrace_scope); use sudo",
			source->name));
	}
	return NULL;
}
