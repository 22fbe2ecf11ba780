/* What a client may ask for; docs/protocol.md is the specification. */
#include <fcntl.h>
#include <sys/mman.h>

#include "control/periods.h"
#include "server/server.h"
#include "shared/access.h"

#define LISTED_TEXT_LIMIT 200

static bool may_see(const struct connection *connection, const struct job *job)
{
	uid_t uid = connection->client.uid;
	return job->listed && (job->uid == uid || access_is_privileged(uid));
}

/* Each user has names of their own. A stranger's recording looks like none at all. */
static struct tracer_error *find_job(const struct connection *connection,
				     const struct message *request, struct job **ret)
{
	const char *name = message_string(request, "name");
	const json_t *owner = json_object_get(request->body, "uid");
	bool by_uid = owner && !json_is_null(owner);
	if (by_uid && (!json_is_integer(owner) || message_number(request, "uid") >= UINT32_MAX))
		return tracer_error_create(-EINVAL, "the request's \"uid\" is no user id");
	uid_t uid = by_uid ? (uid_t)message_number(request, "uid") : connection->client.uid;
	struct job *found = job_find(connection->server, uid, name);
	size_t matches = found && may_see(connection, found);
	if (!found && !by_uid) {
		list_for_each(&connection->server->jobs, job) {
			if (may_see(connection, job) && !strcmp(job->name, name)) {
				found = job;
				matches++;
			}
		}
	}
	if (matches > 1)
		return tracer_error_create(
			-ENOTUNIQ, "several users have a recording %s; choose with --user", name);
	char old_name[RECORDING_NAME_LIMIT + sizeof(OLD_RING_SUFFIX)];
	snprintf(old_name, sizeof(old_name), "%.*s" OLD_RING_SUFFIX, RECORDING_NAME_LIMIT, name);
	const struct job *old = matches ? NULL : job_find(connection->server, uid, old_name);
	if (old && old->is_old_ring && may_see(connection, old))
		return tracer_error_create(-ENOENT,
					   "no recording is named %s; since tracerd's restart, its "
					   "ring is %s",
					   name, old_name);
	if (!matches)
		return tracer_error_create(
			-ENOENT, "no recording is named %s; `tracectl list` shows yours", name);
	*ret = found;
	return NULL;
}

static struct tracer_error *check_targets(const struct server *server,
					  const struct recording *recording)
{
	const struct message *request = &recording->request;
	bool tasks =
		message_fd(request, "process", 0) >= 0 || message_fd(request, "thread", 0) >= 0;
	if (tasks + recording->all + (recording->cgroup_fd >= 0) != 1)
		return tracer_error_create(-EINVAL, "a recording has one kind of target: tasks, a "
						    "cgroup or the whole system");
	return access_check_request(recording, server->config.system_wide_group);
}

static struct tracer_error *check_options(const struct recording *recording)
{
	TRY(record_options_settle(recording->options, IN_REQUEST));
	bool ring = option_given(recording->options, "ring");
	if (message_fd(&recording->request, "output", 0) < 0 &&
	    !(ring && recording_string(recording, "detach")))
		return tracer_error_create(-EINVAL, "only a detached ring needs no output");
	return NULL;
}

static struct tracer_error *claim_name(struct server *server, uid_t uid, const char *name)
{
	struct job *job = job_find(server, uid, name);
	if (job && (job->state != JOB_FAILED || job->declaration))
		return tracer_error_create(-EEXIST,
					   "a recording %s exists; choose another name, or run "
					   "`tracectl stop %s`",
					   name, name);
	if (job)
		job_forget(job);
	return NULL;
}

static struct tracer_error *start_job(struct job *job, struct recording *recording, pid_t client)
{
	/* A ring outlives its targets in this file: their crash is what it was recording for. */
	if (message_fd(&recording->request, "output", 0) < 0) {
		job->trace_fd = memfd_create("tracer-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
		if (job->trace_fd < 0)
			return tracer_error_create(errno, "create the ring's file");
		TRY(message_add_fd(&recording->request, "output", job->trace_fd));
	}
	TRY(job_launch(job, recording, client));
	memory_schedule_audit(job);
	return NULL;
}

static struct tracer_error *admit_recording(struct connection *connection,
					    struct recording *recording)
{
	struct server *server = connection->server;
	if (server->stopping)
		return tracer_error_create(-ESHUTDOWN, "tracerd is stopping; try again");
	TRY(check_options(recording));
	TRY(check_targets(server, recording));
	TRY(events_check(json_object_get(recording->options, "events")));
	const char *name = recording_string(recording, "detach");
	if (name)
		TRY(claim_name(server, recording->client.uid, name));
	uint64_t memory;
	TRY(limits_admit_recording(server, recording, &memory));

	struct job *job = job_create(server, name, recording->client.uid, recording->options);
	if (!job)
		return tracer_error_nomem();
	job->memory = memory;
	connection_attach(connection, job, ROLE_OWNER);
	return start_job(job, recording, connection->pid);
}

static struct tracer_error *handle_record(struct connection *connection, struct message *request)
{
	struct recording recording = {
		.options = json_object_get(request->body, "options"),
		.client = connection->client,
		.restricted = !access_is_privileged(connection->client.uid),
		.cgroup_fd = message_fd(request, "cgroup", 0),
	};
	recording.request = message_take(request);
	recording.all = recording_flag(&recording, "all");
	struct tracer_error *err = admit_recording(connection, &recording);
	*request = message_take(&recording.request);
	return err;
}

static json_t *short_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? message_text(text, LISTED_TEXT_LIMIT) : json_null();
}

static json_t *job_describe(const struct job *job)
{
	static const char *const states[] = { "starting", "recording", "stopping", "finished",
					      "failed" };
	json_t *row = json_pack(
		"{s:s, s:I, s:s, s:I, s:b, s:o, s:o, s:o}", "name", job->name, "uid",
		(json_int_t)job->uid, "state", states[job->state], "ring",
		(json_int_t)job_option(job, "ring"), "declared", !!job->declaration, "target",
		short_text(job->options, "target"), "output", short_text(job->options, "output"),
		"reason",
		short_text(job->outcome, job->state == JOB_FAILED ? "message" : "reason"));
	static const char *const totals[] = { "elapsed_ns", "events", "bytes", "lost" };
	const json_t *latest = job->state == JOB_FINISHED ? job->outcome : job->progress;
	for (size_t i = 0; i < ARRAY_SIZE(totals); i++)
		json_object_set_new(
			row, totals[i],
			json_integer(json_integer_value(json_object_get(latest, totals[i]))));
	if (option_given(job->options, "otlp")) {
		struct sending_totals sending =
			sending_totals_unpack(json_object_get(latest, "otlp"));
		json_object_set_new(row, "otlp", sending_totals_pack(&sending));
	}
	return row;
}

static void clear_texts(json_t *row)
{
	json_object_set_new(json_object_get(row, "otlp"), "problem", json_null());
	json_object_set_new(row, "target", json_null());
	json_object_set_new(row, "output", json_null());
	json_object_set_new(row, "reason", json_null());
}

static struct tracer_error *handle_list(struct connection *connection, struct message *request)
{
	json_t *rows = json_array();
	list_for_each(&connection->server->jobs, job)
		if (may_see(connection, job))
			json_array_insert_new(rows, 0, job_describe(job));
	/* However long users make their texts, root's list must fit a message. */
	if (json_dumpb(rows, NULL, 0, JSON_COMPACT) > MESSAGE_SIZE_LIMIT - KIB)
		for (size_t i = 0; i < json_array_size(rows); i++)
			clear_texts(json_array_get(rows, i));
	connection_finish(connection, "list", json_pack("{s:o}", "recordings", rows), -1);
	return NULL;
}

static struct tracer_error *handle_status(struct connection *connection, struct message *request)
{
	const struct server *server = connection->server;
	json_int_t count = 0;
	list_for_each(&server->jobs, job)
		count += may_see(connection, job);
	json_t *status = json_pack(
		"{s:s, s:i, s:I, s:I, s:b, s:I, s:I}", "release", TRACER_VERSION, "pid", getpid(),
		"uptime_ns", (json_int_t)(now_ns() - server->start_time), "recordings", count,
		"restricted", !access_is_privileged(connection->client.uid), "recordings_per_user",
		(json_int_t)server->config.recordings_per_user, "memory_per_user",
		(json_int_t)server->config.memory_per_user);
	connection_finish(connection, "status", status, -1);
	return NULL;
}

static struct tracer_error *forward_snapshot(struct connection *connection, struct job *job,
					     int output)
{
	if (output < 0)
		return tracer_error_create(-EINVAL, "a snapshot needs an output");
	scoped_message order = { 0 };
	TRY(message_init(&order, "snapshot",
			 json_pack("{s:I}", "ticket", (json_int_t)connection->ticket)));
	TRY(message_add_fd(&order, "output", output));
	struct tracer_error *err = message_send(job->control_fd, &order);
	closer_discard(job->server, connection->client.uid, &order);
	return err;
}

static struct tracer_error *handle_snapshot(struct connection *connection, struct message *request)
{
	struct job *job = NULL;
	TRY(find_job(connection, request, &job));
	if (!job_option(job, "ring"))
		return tracer_error_create(
			-EINVAL, "%s has no ring; its file can be read while it is written",
			job->name);
	if (job->state == JOB_STARTING)
		return tracer_error_create(-EAGAIN, "%s is still starting; try again", job->name);
	if (job->state == JOB_RECORDING)
		TRY(forward_snapshot(connection, job, message_fd(request, "output", 0)));
	connection->wants_trace = true;
	connection_attach(connection, job, ROLE_SNAPSHOT);
	if (job_has_ended(job))
		job_answer(job, connection);
	return NULL;
}

static struct tracer_error *handle_stop(struct connection *connection, struct message *request)
{
	struct job *job = NULL;
	TRY(find_job(connection, request, &job));
	bool keep = json_is_true(json_object_get(request->body, "keep"));
	if (keep && job->trace_fd < 0 && job->state != JOB_FAILED)
		return tracer_error_create(-EINVAL, "%s has a file of its own; stop it without -o",
					   job->name);
	connection->wants_trace = keep;
	connection_attach(connection, job, ROLE_STOP);
	job->paused = true;
	if (job_has_ended(job)) {
		job_answer(job, connection);
		if (!job->declaration && (!keep || job->state == JOB_FAILED)) {
			old_ring_delete(job);
			job_forget(job);
		}
		return NULL;
	}
	job_limit_stop(job);
	job_stop(job, NULL);
	return NULL;
}

static const struct {
	const char *type;
	struct tracer_error *(*handle)(struct connection *connection, struct message *request);
} handlers[] = {
	{ "record", handle_record },	 { "list", handle_list }, { "status", handle_status },
	{ "snapshot", handle_snapshot }, { "stop", handle_stop },
};

struct tracer_error *request_handle(struct connection *connection, struct message *request)
{
	if (connection->role == ROLE_OWNER && message_is(request, "stop")) {
		job_stop(connection->job, NULL);
		return NULL;
	}
	if (connection->role != ROLE_NONE)
		return tracer_error_create(-EPROTO, "a connection carries one request");
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
		if (message_is(request, handlers[i].type))
			return handlers[i].handle(connection, request);
	return tracer_error_create(-EOPNOTSUPP, "tracerd %s knows no request \"%.32s\"",
				   TRACER_VERSION, message_type(request));
}
