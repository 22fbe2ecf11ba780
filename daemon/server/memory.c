/* Holds users to memory_per_user while they record: a request cannot tell what its targets cost. */
#include "server/server.h"
#include "shared/access.h"
#include "sys/procfs.h"

#define AUDIT_INTERVAL SEC

static uint64_t status_size(uint32_t pid, const char *key)
{
	return procfs_status_id(pid, key, 0) * KIB;
}

/* Of the collector and all below it. They share the queue, so that is counted once. */
static uint64_t measure(pid_t collector)
{
	scoped_vec struct id_list family = { 0 };
	if (!vec_push(&family.ids, (uint32_t)collector))
		return 0;
	uint64_t size = status_size((uint32_t)collector, "RssShmem");
	for (size_t i = 0; i < family.ids.count; i++) {
		uint32_t pid = family.ids.items[i];
		size += status_size(pid, "RssAnon") + status_size(pid, "VmSwap");
		tracer_error_destroy(procfs_children(pid, &family));
	}
	return size;
}

static bool is_audited(const struct job *job)
{
	return job->state < JOB_STOPPING && !access_is_privileged(job->uid);
}

uint64_t memory_of_user(const struct server *server, uid_t uid)
{
	uint64_t size = 0;
	list_for_each(&server->jobs, job)
		if (job->uid == uid && job_counts(job))
			size += job->memory + job->excess;
	return size;
}

static bool is_users_worst(const struct job *job)
{
	list_for_each(&job->server->jobs, other)
		if (other->uid == job->uid && other->excess > job->excess)
			return false;
	return job->excess;
}

static int on_audit(sd_event_source *source, uint64_t usec, void *arg)
{
	struct server *server = arg;
	server->audit_timer = sd_event_source_disable_unref(server->audit_timer);
	/* One that is ending is about to give its excess back, and must not end another. */
	list_for_each(&server->jobs, job) {
		uint64_t size = is_audited(job) ? measure(job->pid) : 0;
		job->excess = size - MIN(size, RECORDING_BASE_MEMORY + job_option(job, "ring"));
	}
	list_for_each(&server->jobs, job) {
		if (!is_audited(job))
			continue;
		memory_schedule_audit(job);
		if (is_users_worst(job) &&
		    memory_of_user(server, job->uid) > server->config.memory_per_user) {
			job_limit_stop(job);
			job_stop(job, "it outgrew memory_per_user of tracer.conf");
		}
	}
	return 0;
}

void memory_schedule_audit(const struct job *job)
{
	struct server *server = job->server;
	if (is_audited(job) && !server->audit_timer)
		server_set_timer(server, &server->audit_timer, AUDIT_INTERVAL, on_audit, server);
}
