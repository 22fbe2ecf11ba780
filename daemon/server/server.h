/*
 * The supervisor: one thread that listens, decides and relays. It waits for no peer, and leaves
 * whatever touches a target or a client's descriptor to the recording's own process, or to
 * closer.c.
 */
#pragma once

#include <sys/queue.h>
#include <syslog.h>
#include <systemd/sd-event.h>

#include "control/request.h"
#include "server/config.h"
#include "shared/recording.h"

/* What a recording's processes and their queue are reckoned at, until they are measured. */
#define RECORDING_BASE_MEMORY (64 * MIB)
#define OLD_RING_SUFFIX ".old"

struct server {
	const char *socket_path, *state_dir;
	const char *config_path; /* NULL for the default. */
	int private_fd;		 /* The only client of a private daemon, or -1. */
	struct config config;

	sd_event *loop;
	sd_event_source *listener, *retry_timer, *audit_timer;
	bool socket_bound; /* By us, not by systemd. */
	bool stopping;
	uint64_t start_time, last_job, last_ticket;
	LIST_HEAD(, connection) connections;
	LIST_HEAD(, job) jobs;
	LIST_HEAD(, closing) closings;
};

enum role {
	ROLE_NONE,
	ROLE_OWNER,    /* Started the job, and gets its messages. */
	ROLE_STOP,     /* Waits for its end. */
	ROLE_SNAPSHOT, /* Waits for the reply that has its ticket. */
};

/* One request and its replies. */
struct connection {
	LIST_ENTRY(connection) link;
	struct server *server;
	int fd;
	sd_event_source *input, *deadline;
	struct credentials client;
	pid_t pid;
	uint64_t ticket;
	enum role role;
	struct job *job;
	bool wants_trace; /* Of a ring, once it has ended. */
};

enum job_state {
	JOB_STARTING,
	JOB_RECORDING,
	JOB_STOPPING,
	JOB_FINISHED,
	JOB_FAILED,
};

/* A recording, as the supervisor sees it. It lasts while it is listed or has a process. */
struct job {
	LIST_ENTRY(job) link;
	struct server *server;
	char name[RECORDING_NAME_LIMIT + sizeof(OLD_RING_SUFFIX)]; /* @NUMBER unless detached. */
	uid_t uid;
	json_t *options;
	bool detached, listed;
	bool is_old_ring; /* An earlier daemon's, in the state directory. */
	enum job_state state;
	const char *stop_reason; /* Static; NULL if a client asked. */
	bool stop_limited;
	uint64_t memory, excess;    /* What it was admitted with, and what it holds beyond. */
	json_t *progress, *outcome; /* The last "progress"; "finished" or "error". */

	pid_t pid; /* The collector, which leads a process group; 0 once it is reaped. */
	int control_fd, cgroup_fd;
	int trace_fd; /* Where a ring without an output goes when it ends, or -1. */
	sd_event_source *input, *child, *deadline;

	/* Of a recording that tracer.conf declares. */
	json_t *declaration; /* NULL for any other. */
	void (*on_message)(struct job *job, const struct message *message);
	void (*on_end)(struct job *job);
	bool paused; /* By `tracectl stop`, until the next reload. */
	uint64_t retry_time, prune_at_bytes;
};

/* The present item may be destroyed in the loop. */
#define list_for_each(head, item)                                                 \
	for (__typeof__(&*LIST_FIRST(head)) item = LIST_FIRST(head), item##_next; \
	     item && (item##_next = LIST_NEXT(item, link), true); item = item##_next)

/* server.c */
struct tracer_error *server_run(struct server *server);

/* loop.c */
/* Ends the loop if the daemon is stopping, or private, and nothing is left to wait for. */
void server_check_idle(struct server *server);
/* Replaces *timer with one that fires once, after delay nanoseconds. */
void server_set_timer(struct server *server, sd_event_source **timer, uint64_t delay,
		      sd_event_time_handler_t handler, void *arg);
void server_log(int priority, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
/* Logs and consumes err, which may be NULL. */
void server_log_error(struct tracer_error *err);

/* listener.c */
struct tracer_error *listener_open(struct server *server);
void listener_close(struct server *server);

/* accept.c. Consumes fd. A client that is refused is told why. */
void connection_accept(struct server *server, int fd);

/* connection.c. None of these ends the connection's job. */
void connection_destroy(struct connection *connection);
void connection_attach(struct connection *connection, struct job *job, enum role role);
/* Sends a message that a client which is not reading can do without. */
void connection_offer(struct connection *connection, const struct message *message);
/* Sends the last message, with trace_fd as "trace" unless that is -1, and destroys it. */
void connection_finish(struct connection *connection, const char *type, json_t *fields,
		       int trace_fd);
void connection_fail(struct connection *connection, struct tracer_error *err);

/* closer.c. Closing, without waiting for it, on behalf of a user. fd may be -1. */
void closer_close(struct server *server, uid_t uid, int fd);
/* In place of message_deinit(). */
void closer_discard(struct server *server, uid_t uid, struct message *message);
/* Leaves those that are still closing to the process's exit. */
void closer_deinit(struct server *server);
/* How many of the user's descriptors are still closing. */
size_t closer_backlog(struct server *server, uid_t uid);

/* requests.c. On success the connection is finished or attached to a job. */
struct tracer_error *request_handle(struct connection *connection, struct message *request);

/* limits.c */
struct tracer_error *limits_admit_connection(const struct server *server, uid_t uid);
struct tracer_error *limits_admit_message(struct server *server, uid_t uid);
/* Gives the memory that the recording counts for. */
struct tracer_error *limits_admit_recording(const struct server *server,
					    const struct recording *recording, uint64_t *ret);

/* memory.c */
uint64_t memory_of_user(const struct server *server, uid_t uid);
/* Has the job's memory measured from now on, if its user has a limit. */
void memory_schedule_audit(const struct job *job);

/* job.c */
struct job *job_create(struct server *server, const char *name, uid_t uid, json_t *options);
struct job *job_find(const struct server *server, uid_t uid, const char *name);
/* client_pid is whose pid namespace the request's thread ids are of. */
struct tracer_error *job_launch(struct job *job, struct recording *recording, pid_t client_pid);
/* reason is NULL for a client's request. */
void job_stop(struct job *job, const char *reason);
/* Kills the job if it is still there the configured time after the first call. */
void job_limit_stop(struct job *job);
/* Ends it with this error, which it consumes, and leaves its file unfinished. */
void job_fail(struct job *job, struct tracer_error *err);
/* Takes an ended job off the list; it may be destroyed. */
void job_forget(struct job *job);
/* Answers a connection that waits for the job, which has ended. */
void job_answer(struct job *job, struct connection *connection);
uint64_t job_option(const struct job *job, const char *key);

static inline bool job_has_ended(const struct job *job)
{
	return job->state >= JOB_FINISHED;
}

/* Against the limits. One that has finished is about to exit, and must not refuse its successor. */
static inline bool job_counts(const struct job *job)
{
	return !job->is_old_ring && (job->listed || job->state != JOB_FINISHED);
}

/* launch.c. Turns a fresh child into the recording's collector. */
_Noreturn void launch_collector(struct recording *recording, pid_t client_pid);

/* descendants.c. Fills in the recording's descendants and excluded. */
struct tracer_error *descendants_find(struct recording *recording, pid_t client_pid);

/* declared.c */
/* Stops and starts recordings until they are those of the configuration. */
void declared_reconcile(struct server *server);

/* old_rings.c */
/* Saves a job that has ended, if it is a ring without a file, for the next daemon. */
void old_ring_save(struct job *job);
/* Lists what earlier daemons have saved. */
void old_rings_list(struct server *server);
/* Deletes the job's files, if it is such a ring. */
void old_ring_delete(const struct job *job);
