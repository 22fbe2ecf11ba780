/* A recording's life: its process, its messages, and the connections that wait for them. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "server/server.h"
#include "sys/uprobe_events.h"

#define START_TIMEOUT (120 * SEC)

struct job *job_create(struct server *server, const char *name, uid_t uid, json_t *options)
{
	struct job *job = malloc(sizeof(*job));
	if (!job)
		return NULL;
	*job = (struct job){ .server = server,
			     .uid = uid,
			     .options = json_incref(options),
			     .detached = name,
			     .listed = true,
			     .control_fd = -1,
			     .cgroup_fd = -1,
			     .trace_fd = -1 };
	if (name)
		snprintf(job->name, sizeof(job->name), "%s", name);
	else
		snprintf(job->name, sizeof(job->name), "@%" PRIu64, ++server->last_job);
	LIST_INSERT_HEAD(&server->jobs, job, link);
	return job;
}

struct job *job_find(const struct server *server, uid_t uid, const char *name)
{
	list_for_each(&server->jobs, job)
		if (job->listed && job->uid == uid && !strcmp(job->name, name))
			return job;
	return NULL;
}

uint64_t job_option(const struct job *job, const char *key)
{
	return record_option_number(job->options, key);
}

static void job_destroy_if_unused(struct job *job)
{
	if (job->listed || job->pid)
		return;
	struct server *server = job->server;
	LIST_REMOVE(job, link);
	sd_event_source_disable_unref(job->deadline);
	json_decref(job->options);
	json_decref(job->declaration);
	json_decref(job->progress);
	json_decref(job->outcome);
	free(job);
	server_check_idle(server);
}

void job_forget(struct job *job)
{
	job->listed = false;
	close_if_open(&job->trace_fd);
	job_destroy_if_unused(job);
}

static void job_close_control(struct job *job)
{
	job->input = sd_event_source_disable_unref(job->input);
	close_if_open(&job->control_fd);
}

void job_answer(struct job *job, struct connection *connection)
{
	bool finished = job->state == JOB_FINISHED;
	if (finished && connection->role == ROLE_SNAPSHOT && job->trace_fd < 0)
		connection_fail(connection,
				tracer_error_create(-ESRCH,
						    "%s has ended, and its trace is in its "
						    "own file",
						    job->name));
	else
		connection_finish(connection, finished ? "finished" : "error",
				  json_copy(job->outcome),
				  connection->wants_trace ? job->trace_fd : -1);
}

/* Records the outcome, which it consumes, and tells whoever waits. The job may be destroyed. */
static void job_end(struct job *job, enum job_state state, json_t *outcome)
{
	job->state = state;
	job->outcome = outcome;
	json_object_del(outcome, "fds");
	json_object_set(outcome, "ring", json_object_get(job->options, "ring"));
	json_object_set(outcome, "output", json_object_get(job->options, "output"));
	job_close_control(job);
	closer_close(job->server, job->uid, take_fd(job->cgroup_fd));
	if (state == JOB_FAILED)
		close_if_open(&job->trace_fd);
	/* Clients get this descriptor, and must not have the daemon keep more than the ring. */
	if (job->trace_fd >= 0 && !job->declaration)
		fcntl(job->trace_fd, F_ADD_SEALS,
		      F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE);
	if (job->pid) {
		job->stop_limited = false; /* Its processes get the time anew, to clean up. */
		job_limit_stop(job);
		server_log(state == JOB_FAILED ? LOG_WARNING : LOG_INFO,
			   "recording %s of uid %u has ended: %s", job->name, job->uid,
			   json_string_value(json_object_get(
				   outcome, state == JOB_FAILED ? "message" : "reason"))
				   ?: "");
	}

	/* First, so that a ring has its name in the store by the time that `stop` returns. */
	if (job->on_end)
		job->on_end(job);

	/* A ring's contents, and a failure, stay listed until someone has taken note of them. */
	bool keep = job->trace_fd >= 0 || state == JOB_FAILED;
	list_for_each(&job->server->connections, connection) {
		if (connection->job != job)
			continue;
		if (connection->role == ROLE_OWNER ||
		    (connection->role == ROLE_STOP && !connection->wants_trace))
			keep = false;
		job_answer(job, connection);
	}
	if (job->server->stopping || !job->detached || !(keep || job->declaration))
		job_forget(job);
}

void job_fail(struct job *job, struct tracer_error *err)
{
	job_end(job, JOB_FAILED, message_error_fields(err));
}

void job_stop(struct job *job, const char *reason)
{
	if (job->state >= JOB_STOPPING)
		return;
	job->state = JOB_STOPPING;
	job->stop_reason = reason;
	/* A collector that cannot be told sees its socket end, and its exit ends the job. */
	struct tracer_error *err = message_post(job->control_fd, "stop", NULL);
	if (err)
		shutdown(job->control_fd, SHUT_WR);
	tracer_error_destroy(err);
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *arg)
{
	struct job *job = arg;
	kill(-job->pid, SIGKILL);
	if (job->state == JOB_STARTING)
		job_fail(job,
			 tracer_error_create(-ETIMEDOUT, "the recording did not start in time"));
	else if (!job_has_ended(job))
		job_fail(job,
			 tracer_error_create(-ETIMEDOUT,
					     "the recording did not end in time, and its trace "
					     "is unfinished; is its output being read?"));
	return 0;
}

void job_limit_stop(struct job *job)
{
	if (job->stop_limited)
		return;
	job->stop_limited = true;
	server_set_timer(job->server, &job->deadline, job->server->config.stop_timeout, on_deadline,
			 job);
}

static void job_on_started(struct job *job)
{
	if (job->state != JOB_STARTING)
		return;
	job->state = JOB_RECORDING;
	job->deadline = sd_event_source_disable_unref(job->deadline);
	server_log(LOG_INFO, "recording %s of uid %u has started", job->name, job->uid);
}

static void job_on_progress(struct job *job, const struct message *message)
{
	json_decref(job->progress);
	job->progress = json_incref(message->body);
	if (job->cgroup_fd >= 0 && faccessat(job->cgroup_fd, "cgroup.procs", F_OK, 0) < 0 &&
	    errno == ENOENT)
		job_stop(job, "the cgroup was removed");
}

static void job_relay(struct job *job, const struct message *message)
{
	bool heard = false;
	list_for_each(&job->server->connections, connection) {
		if (connection->job != job)
			continue;
		if (connection->role == ROLE_SNAPSHOT &&
		    connection->ticket == message_number(message, "ticket")) {
			const char *type = *message_string(message, "message") ? "error" : "saved";
			json_t *reply = json_copy(message->body);
			json_object_del(reply, "ticket"); /* It counts everyone's connections. */
			connection_finish(connection, type, reply, -1);
		} else if (connection->role == ROLE_OWNER && !message_number(message, "ticket")) {
			heard = true;
			if (job->detached && message_is(message, "started"))
				connection_finish(connection, "started", json_copy(message->body),
						  -1);
			else
				connection_offer(connection, message);
		}
	}
	if (!heard && message_is(message, "warning"))
		server_log(LOG_WARNING, "recording %s of uid %u: %s", job->name, job->uid,
			   message_string(message, "text"));
}

static void job_handle(struct job *job, const struct message *message)
{
	if (message_is(message, "finished")) {
		if (job->stop_reason && !strcmp(message_string(message, "reason"), "stopped"))
			json_object_set_new(message->body, "reason", json_string(job->stop_reason));
		job_end(job, JOB_FINISHED, json_incref(message->body));
		return;
	}
	if (message_is(message, "error")) {
		job_end(job, JOB_FAILED, json_incref(message->body));
		return;
	}
	if (message_is(message, "started"))
		job_on_started(job);
	else if (message_is(message, "progress"))
		job_on_progress(job, message);
	if (job->on_message)
		job->on_message(job, message);
	job_relay(job, message);
}

/* Handles one message. False if there is none now. The job has a process, so it lasts. */
static bool job_read(struct job *job)
{
	scoped_message message = { 0 };
	struct tracer_error *err = message_receive(job->control_fd, &message);
	if (err && tracer_error_errno(err) == EAGAIN)
		tracer_error_destroy(err);
	else if (err)
		job_fail(job, tracer_error_wrap(err, "read from the collector"));
	else if (!message.body)
		job_close_control(job);
	else
		job_handle(job, &message);
	return message.body;
}

static int on_input(sd_event_source *source, int fd, uint32_t events, void *job)
{
	job_read(job);
	return 0;
}

static int on_child_exit(sd_event_source *source, const siginfo_t *info, void *arg)
{
	struct job *job = arg;
	while (job->control_fd >= 0 && job_read(job))
		continue;
	if (!job_has_ended(job))
		job_fail(job, tracer_error_create(-ECHILD,
						  "the collector died (%s %d), and the trace is "
						  "unfinished; see tracerd's log and dmesg",
						  info->si_code == CLD_EXITED ? "status" : "signal",
						  info->si_status));
	/* The collector is not reaped yet, so its number is still this group's. */
	kill(-job->pid, SIGKILL);
	if (info->si_code != CLD_EXITED)
		uprobe_events_sweep();
	job->pid = 0;
	job->child = sd_event_source_unref(job->child);
	job->deadline = sd_event_source_disable_unref(job->deadline);
	job_destroy_if_unused(job);
	return 0;
}

static struct tracer_error *job_watch(struct job *job, pid_t pid)
{
	sd_event *loop = job->server->loop;
	setpgid(pid, pid);
	int result = sd_event_add_io(loop, &job->input, job->control_fd, EPOLLIN, on_input, job);
	if (result >= 0)
		result = sd_event_add_child(loop, &job->child, pid, WEXITED, on_child_exit, job);
	if (result < 0) {
		kill(-pid, SIGKILL);
		waitpid(pid, NULL, 0);
		return tracer_error_create(-result, "watch the collector");
	}
	/* Not once only: under strace or a debugger, the first notice can come before it can be
	 * reaped. */
	/* libsystemd tells epoll of the change only if the source was off. */
	sd_event_source_set_enabled(job->child, SD_EVENT_OFF);
	sd_event_source_set_enabled(job->child, SD_EVENT_ON);
	job->pid = pid;
	server_set_timer(job->server, &job->deadline, START_TIMEOUT, on_deadline, job);
	return NULL;
}

struct tracer_error *job_launch(struct job *job, struct recording *recording, pid_t client_pid)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create the collector's socket");
	job->control_fd = ends[0];
	fcntl(job->control_fd, F_SETFL, O_NONBLOCK);
	scoped_fd collector_end = ends[1];
	recording->control_fd = collector_end;
	if (recording->cgroup_fd >= 0)
		job->cgroup_fd = fcntl(recording->cgroup_fd, F_DUPFD_CLOEXEC, 0);
	pid_t pid = fork();
	if (pid < 0)
		return tracer_error_create(errno, "start the collector");
	if (!pid)
		launch_collector(recording, client_pid);
	return job_watch(job, pid);
}
