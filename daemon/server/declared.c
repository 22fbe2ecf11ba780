/* Keeps the recordings of tracer.conf running, and their files within budget. */
#include "server/server.h"
#include "server/store.h"

/* Looking for a unit again is cheap; loading BPF only to fail again is not. */
#define RETRY_SOON (2 * SEC)
#define RETRY_LATER (60 * SEC)

#define scoped_store scoped(store_close) struct store

/* Leaves room for one more file, and notes how much may be written before the next look. */
static struct tracer_error *job_prune(struct job *job, const struct store *store)
{
	uint64_t budget = job_option(job, "budget"), used = 0;
	bool in_use = !job_has_ended(job);
	uint64_t room = in_use ? job_option(job, "rotate_size") : 0;
	TRY(store_prune(store, budget - room, in_use, &used));
	uint64_t written = (uint64_t)json_integer_value(json_object_get(job->progress, "bytes"));
	job->prune_at_bytes = written + budget - MIN(used, budget);
	return NULL;
}

static struct tracer_error *add_output(struct job *job, struct message *message)
{
	scoped_store store = { .fd = -1 };
	TRY(store_open(job->server->state_dir, job->name, &store));
	if (job_option(job, "ring")) {
		TRY(store_create_unnamed(&store, &job->trace_fd));
		return message_add_fd(message, "output", job->trace_fd);
	}
	TRY(job_prune(job, &store));
	scoped_fd fd = -1;
	TRY(store_create_file(&store, &fd));
	return message_add_fd(message, "output", fd);
}

static struct tracer_error *job_rotate(struct job *job)
{
	scoped_message order = { 0 };
	TRY(message_init(&order, "output", NULL));
	TRY(add_output(job, &order));
	return message_send(job->control_fd, &order);
}

static struct tracer_error *job_tidy(struct job *job)
{
	scoped_store store = { .fd = -1 };
	TRY(store_open(job->server->state_dir, job->name, &store));
	if (job->state == JOB_FINISHED && job->trace_fd >= 0)
		TRY(store_link_file(&store, job->trace_fd));
	return job_prune(job, &store);
}

static void declared_on_message(struct job *job, const struct message *message)
{
	if (job_option(job, "ring") || job->state != JOB_RECORDING)
		return;
	struct tracer_error *err = NULL;
	if (message_is(message, "rotate"))
		err = job_rotate(job);
	else if (message_is(message, "progress") &&
		 message_number(message, "bytes") > job->prune_at_bytes)
		err = job_tidy(job);
	if (err)
		job_stop(job, "its files could not be rotated");
	server_log_error(err);
}

static struct tracer_error *describe(const struct job *job, json_t *options)
{
	const char *unit = json_string_value(json_object_get(options, "unit"));
	const char *cgroup = json_string_value(json_object_get(options, "cgroup"));
	json_t *target = unit	  ? json_sprintf("unit %s", unit)
			 : cgroup ? json_sprintf("cgroup %s", cgroup)
				  : json_string("the whole system");
	scoped_free char *directory = NULL;
	if (asprintf(&directory, "%s/%s/", job->server->state_dir, job->name) < 0)
		directory = NULL;
	if (json_object_set_new(options, "target", target) || !directory ||
	    json_object_set_new(options, "output", message_text(directory, PATH_MAX)) ||
	    json_object_set_new(options, "command_line",
				json_sprintf("tracer.conf [recording %s]", job->name)))
		return tracer_error_nomem();
	return NULL;
}

static struct tracer_error *job_start(struct job *job, struct recording *recording)
{
	struct message *request = &recording->request;
	TRY(message_init(request, "record", json_pack("{s:O}", "options", job->options)));
	TRY(events_check(json_object_get(job->options, "events")));
	TRY(request_add_cgroup(request, job->options));
	recording->cgroup_fd = message_fd(request, "cgroup", 0);
	recording->all = recording_flag(recording, "all");
	TRY(limits_admit_recording(job->server, recording, &job->memory));
	TRY(add_output(job, request));
	return job_launch(job, recording, getpid());
}

static int on_retry(sd_event_source *source, uint64_t usec, void *server)
{
	declared_reconcile(server);
	return 0;
}

static void schedule_retry(struct server *server)
{
	uint64_t first = UINT64_MAX, now = now_ns();
	list_for_each(&server->jobs, job)
		if (job->declaration && job->listed && job_has_ended(job) && !job->paused)
			first = MIN(first, job->retry_time);
	if (first != UINT64_MAX)
		server_set_timer(server, &server->retry_timer, first - MIN(first, now), on_retry,
				 server);
}

static bool is_current(const struct job *job)
{
	return json_equal(job->declaration,
			  json_object_get(job->server->config.recordings, job->name));
}

static void declared_on_end(struct job *job)
{
	if (job->pid)
		server_log_error(job_tidy(job));
	uint64_t delay = job->pid && job->state == JOB_FAILED ? RETRY_LATER : RETRY_SOON;
	job->retry_time = now_ns() + (is_current(job) ? delay : 0);
	schedule_retry(job->server);
}

/* last_failure is the outcome of the attempt before, which need not be logged twice. */
static void declared_start(struct server *server, const char *name, json_t *declaration,
			   const json_t *last_failure)
{
	json_auto_t *options = json_copy(declaration);
	struct job *job = job_create(server, name, geteuid(), options);
	if (!job) {
		server_log_error(tracer_error_nomem());
		return;
	}
	job->declaration = json_incref(declaration);
	job->on_message = declared_on_message;
	job->on_end = declared_on_end;
	struct recording recording = { .options = options, .client = { geteuid(), getegid() } };
	struct tracer_error *err = describe(job, options) ?: job_start(job, &recording);
	message_deinit(&recording.request);
	if (!err)
		return;
	const char *before = json_string_value(json_object_get(last_failure, "message")) ?: "";
	if (strcmp(before, tracer_error_message(err)) != 0)
		server_log(LOG_WARNING, "recording %s waits: %s", name, tracer_error_message(err));
	job_fail(job, err);
}

static void start_if_due(struct server *server, const char *name, json_t *declaration)
{
	struct job *job = job_find(server, geteuid(), name);
	if (job && !job->declaration) {
		server_log(LOG_WARNING, "recording %s: the name is taken; stop that one and reload",
			   name);
		return;
	}
	if (job && (!job_has_ended(job) || job->paused || job->retry_time > now_ns()))
		return;
	json_auto_t *last_failure = job ? json_incref(job->outcome) : NULL;
	if (job)
		job_forget(job);
	declared_start(server, name, declaration, last_failure);
}

void declared_reconcile(struct server *server)
{
	if (server->stopping)
		return;
	list_for_each(&server->jobs, job) {
		if (!job->declaration || !job->listed || is_current(job))
			continue;
		if (job_has_ended(job)) {
			job_forget(job);
		} else if (job->state != JOB_STOPPING) {
			job_limit_stop(job);
			job_stop(job, "the configuration changed");
		}
	}
	const char *name;
	json_t *declaration;
	json_object_foreach(server->config.recordings, name, declaration)
		start_if_due(server, name, declaration);
	schedule_retry(server);
}
