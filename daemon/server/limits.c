/* What one user, and all users together, may hold. Root is held to the machine's limits alone. */
#include <inttypes.h>
#include <sys/sysinfo.h>

#include "server/server.h"
#include "shared/access.h"
#include "shared/buffer_size.h"
#include "sys/counters.h"

#define SHARED_CONNECTION_LIMIT 512
#define SHARED_RECORDING_LIMIT 64
#define CLOSING_LIMIT 256
/* Sampling interrupts every CPU, whatever runs there. */
#define SHARED_FREQUENCY_LIMIT 10000

struct tracer_error *limits_admit_connection(const struct server *server, uid_t uid)
{
	if (access_is_privileged(uid))
		return NULL;
	uint64_t own = 0, shared = 0;
	list_for_each(&server->connections, connection) {
		own += connection->client.uid == uid;
		shared += !access_is_privileged(connection->client.uid);
	}
	if (own > server->config.connections_per_user)
		return tracer_error_create(-EUSERS,
					   "you are at the limit of %" PRIu64 " connections to "
					   "tracerd; close one, or raise connections_per_user in "
					   "tracer.conf",
					   server->config.connections_per_user);
	if (shared > SHARED_CONNECTION_LIMIT)
		return tracer_error_create(-EUSERS,
					   "tracerd is at its limit of %d connections; try later",
					   SHARED_CONNECTION_LIMIT);
	return NULL;
}

struct tracer_error *limits_admit_message(struct server *server, uid_t uid)
{
	if (access_is_privileged(uid) || closer_backlog(server, uid) <= CLOSING_LIMIT)
		return NULL;
	return tracer_error_create(-EBUSY,
				   "over %d files that you sent to tracerd are still closing; "
				   "is their file system stuck?",
				   CLOSING_LIMIT);
}

static struct tracer_error *estimate_memory(const struct recording *recording, uint64_t *ret)
{
	uint64_t machine = (uint64_t)get_phys_pages() * (uint64_t)getpagesize();
	uint64_t ring = recording_number(recording, "ring");
	struct buffer_memory buffers = buffer_memory_reckon(recording);
	if (ring + buffers.sized >= machine)
		return tracer_error_create(-ENOMEM,
					   "--ring and --buffer ask for more than the machine's "
					   "%" PRIu64 " MiB of memory; lower them",
					   machine / MIB);
	*ret = RECORDING_BASE_MEMORY + ring + buffers.sized + buffers.fixed;
	return NULL;
}

static struct tracer_error *check_share(const struct server *server, uid_t uid, uint64_t wanted)
{
	const struct config *config = &server->config;
	uint64_t own = 0, shared = 0, memory = wanted + memory_of_user(server, uid);
	list_for_each(&server->jobs, job) {
		if (!job_counts(job))
			continue;
		own += job->uid == uid;
		shared += !access_is_privileged(job->uid);
	}
	if (own >= config->recordings_per_user)
		return tracer_error_create(-EUSERS,
					   "you are at the limit of %" PRIu64 " recordings; end "
					   "one (tracectl list, tracectl stop), or raise "
					   "recordings_per_user in tracer.conf",
					   config->recordings_per_user);
	if (memory > config->memory_per_user)
		return tracer_error_create(-ENOMEM,
					   "your recordings would take %" PRIu64 " MiB of memory, "
					   "and the limit is %" PRIu64 " MiB; lower --ring or "
					   "--buffer, or raise memory_per_user in tracer.conf",
					   memory / MIB, config->memory_per_user / MIB);
	if (shared >= SHARED_RECORDING_LIMIT)
		return tracer_error_create(-EUSERS,
					   "tracerd is at its limit of %d recordings; try later",
					   SHARED_RECORDING_LIMIT);
	return NULL;
}

/* Whether a timer or the PMU takes some event's samples, rather than the kernel in passing. */
static bool samples_by_interrupt(const struct recording *recording)
{
	size_t index;
	json_t *event;
	json_array_foreach(json_object_get(recording->options, "events"), index, event) {
		struct perf_event_attr attr = { 0 };
		if (counter_find(json_string_value(event), &attr) &&
		    (attr.type != PERF_TYPE_SOFTWARE || attr.config == PERF_COUNT_SW_CPU_CLOCK))
			return true;
	}
	recording_for_each_source(recording, source)
		if (source->interrupts)
			return true;
	return recording_number(recording, "aux_sample");
}

static struct tracer_error *check_sampling_rate(const struct recording *recording)
{
	uint64_t least_period = samples_by_interrupt(recording) ? SEC / SHARED_FREQUENCY_LIMIT : 0;
	if (recording_number(recording, "frequency") <= SHARED_FREQUENCY_LIMIT &&
	    (recording_number(recording, "period") ?: UINT64_MAX) >= least_period)
		return NULL;
	return tracer_error_create(
		-EPERM,
		"only root may sample faster than -F %d, or with -c under %" PRIu64
		"; sample less often, or use sudo",
		SHARED_FREQUENCY_LIMIT, SEC / SHARED_FREQUENCY_LIMIT);
}

struct tracer_error *limits_admit_recording(const struct server *server,
					    const struct recording *recording, uint64_t *ret)
{
	uint64_t memory = 0;
	TRY(estimate_memory(recording, &memory));
	if (recording->restricted) {
		TRY(check_sampling_rate(recording));
		TRY(check_share(server, recording->client.uid, memory));
	}
	*ret = memory;
	return NULL;
}
