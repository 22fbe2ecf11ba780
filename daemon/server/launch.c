/* The first steps of a recording's process: shed the supervisor, then find and check targets. */
#include <signal.h>

#include "server/server.h"
#include "shared/access.h"
#include "sys/descriptors.h"
#include "sys/procfs.h"

static struct tracer_error *close_other_fds(const struct recording *recording)
{
	int kept[MESSAGE_FD_LIMIT + 1] = { recording->control_fd };
	memcpy(kept + 1, recording->request.fds, recording->request.fd_count * sizeof(int));
	return close_fds_except(kept, recording->request.fd_count + 1);
}

/* systemd may signal every process of the service, and that must not kill a recording. */
static void reset_signals(void)
{
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static struct tracer_error *pidfd_resolve(int fd, uint32_t *ret)
{
	*ret = procfs_pidfd_pid(fd);
	if (*ret)
		return NULL;
	return tracer_error_create(-ESRCH, "a target has ended, or is outside tracerd's pid "
					   "namespace; check it with ps");
}

/* Our number for the thread of pidfd's process that the client's pid namespace calls tid. */
static struct tracer_error *thread_resolve(int pidfd, uint32_t tid, pid_t client, uint32_t *ret)
{
	uint32_t pid;
	TRY(pidfd_resolve(pidfd, &pid));
	size_t level = 0;
	while (procfs_status_id((uint32_t)client, "NSpid", level + 1))
		level++;
	scoped_vec struct id_list threads = { 0 };
	TRY(procfs_threads(pid, &threads));
	vec_for_each(&threads.ids, id) {
		if (tid && tid == (level ? procfs_status_id(*id, "NSpid", level) : *id)) {
			*ret = *id;
			return NULL;
		}
	}
	return tracer_error_create(-ESRCH, "thread %u has ended; `ps -eL` lists threads", tid);
}

static struct tracer_error *resolve_target(struct recording *recording, pid_t client, bool thread,
					   size_t index)
{
	const struct message *request = &recording->request;
	uint32_t id = 0;
	if (!thread) {
		TRY(pidfd_resolve(message_fd(request, "process", index), &id));
		return vec_push(&recording->pids, id) ? NULL : tracer_error_nomem();
	}
	const json_t *tid = json_array_get(json_object_get(request->body, "tids"), index);
	TRY(thread_resolve(message_fd(request, "thread", index), (uint32_t)json_integer_value(tid),
			   client, &id));
	return vec_push(&recording->tids, id) ? NULL : tracer_error_nomem();
}

/* Targets that have just ended are a failure only if all have. */
static struct tracer_error *resolve_targets(struct recording *recording, pid_t client)
{
	size_t processes = 0, threads = 0, ended = 0;
	while (message_fd(&recording->request, "process", processes) >= 0)
		processes++;
	while (message_fd(&recording->request, "thread", threads) >= 0)
		threads++;
	for (size_t i = 0; i < processes + threads; i++) {
		bool thread = i >= processes;
		struct tracer_error *err =
			resolve_target(recording, client, thread, thread ? i - processes : i);
		if (err && (tracer_error_errno(err) != ESRCH || ++ended == processes + threads))
			return err;
		tracer_error_destroy(err);
	}
	if (ended)
		TRY(recording_warn(recording, "%zu of the targets ended before the recording began",
				   ended));
	TRY(access_check_targets(recording));
	TRY(descendants_find(recording, client));
	return access_drop_sources(recording);
}

void launch_collector(struct recording *recording, pid_t client_pid)
{
	setpgid(0, 0);
	reset_signals();
	struct tracer_error *err =
		close_other_fds(recording) ?: resolve_targets(recording, client_pid);
	if (!err)
		_exit(collector_main(recording));
	message_post_error(recording->control_fd, err);
	_exit(EXIT_FAILURE);
}
