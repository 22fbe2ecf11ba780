#include "collector/probes/probes.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/intern.h"
#include "base/shortage.h"
#include "collector/probes/bindings.h"
#include "collector/probes/worker.h"
#include "tracer.skel.h"
#include "wire/probe_sites.h"

#define WARNING_LIMIT 10
#define PATH_COUNT_LIMIT 16384
#define EVERY_PROCESS 0
#define REVIEW_INTERVAL_NS (50 * MSEC)
#define JOB_RELEASE EVENT_KIND_LIMIT /* In place of an event's kind. */

/* A process event, with a mapping's path as its heap. Without a kind, it asks for a review. */
struct job {
	struct tracer_event event;
	char path[];
};

struct probes {
	struct collector *collector;
	struct probe_spec spec;
	bool everywhere, gate_is_open;
	unsigned warnings;
	uint64_t review_time;
	struct worker attacher;
	pthread_mutex_t lock; /* Guards the next three. */
	struct probed_files files;
	struct bindings bindings;
	struct map skipped;  /* By pid, what spec.skips said. */
	struct intern paths; /* Of the files that have been looked at. */
	/* Atomic. */
	bool any, settled, late, reviewing;
	struct tracer_error *failure;
};

static void probes_fail(struct probes *probes, struct tracer_error *err)
{
	struct tracer_error *none = NULL;
	if (err && !__atomic_compare_exchange_n(&probes->failure, &none, err, false,
						__ATOMIC_RELEASE, __ATOMIC_RELAXED))
		tracer_error_destroy(err);
}

/* Borrows fd. */
static struct tracer_error *file_bind(struct probes *probes, int fd, uint32_t pid, uint32_t path_id)
{
	struct probed_file *file = NULL;
	if (!probed_files_know(&probes->files, fd))
		probes_fail(probes, bindings_review(&probes->bindings));
	struct tracer_error *err = probed_files_get(&probes->files, fd, &file);
	if (!file)
		return err;
	file->path_id = path_id ?: file->path_id;
	if (file->site_count)
		__atomic_store_n(&probes->any, true, __ATOMIC_RELAXED);
	size_t made = probes->bindings.made;
	probes_fail(probes, bindings_add(&probes->bindings, file,
					 probes->everywhere ? EVERY_PROCESS : pid));
	if (probes->bindings.made > made && !probes->everywhere &&
	    __atomic_load_n(&probes->settled, __ATOMIC_RELAXED))
		probes_fail(probes, bindings_add_ancestors(&probes->bindings, file, pid));
	return err;
}

static uint32_t path_note(struct probes *probes, const char *path)
{
	return intern_count(&probes->paths) < PATH_COUNT_LIMIT
		       ? intern_add(&probes->paths, path, strlen(path))
		       : 0;
}

/* Whether a new mapping of the file is born with all the probes that it needs. */
static bool path_is_covered(const struct probes *probes, const char *path)
{
	uint32_t id = intern_find(&probes->paths, path, strlen(path));
	map_for_each(&probes->files.files, entry) {
		const struct probed_file *file = entry->pointer;
		if (file && file->is_patched && file->path_id == id)
			return false;
	}
	return id;
}

/* Asks once for each program, which may have very many mappings. */
static bool process_is_skipped(struct probes *probes, uint32_t pid)
{
	const struct map_entry *known = map_find(&probes->skipped, pid);
	if (known || !probes->spec.skips)
		return known && known->value;
	bool skipped = bindings_skip(&probes->bindings, pid);
	struct map_entry *entry = map_insert(&probes->skipped, pid);
	if (entry)
		entry->value = skipped;
	return skipped;
}

static struct tracer_error *mapping_probe(struct probes *probes, const struct job *job)
{
	if (process_is_skipped(probes, job->event.pid))
		return NULL;
	scoped_fd fd = mapping_open(job->event.pid, &job->event.mapping);
	if (fd < 0 && errno_is_shortage(errno))
		return tracer_error_create(errno, "open it");
	if (fd < 0) {
		/* It is no longer mapped, and may have had sites. */
		probes->bindings.made += !path_is_covered(probes, job->path);
		return NULL;
	}
	return file_bind(probes, fd, job->event.pid, path_note(probes, job->path));
}

static struct tracer_error *job_do(struct probes *probes, const struct job *job)
{
	const struct tracer_event *event = &job->event;
	struct tracer_error *err;
	if (event->kind != EVENT_mapping)
		map_remove(&probes->skipped, event->pid);
	switch (event->kind) {
	case EVENT_mapping:
		err = mapping_probe(probes, job);
		return err ? tracer_error_wrap(err, "%s", job->path) : NULL;
	case EVENT_fork:
		return bindings_fork(&probes->bindings, (uint32_t)event->fork.parent_pid,
				     event->pid, event->fork.start_ns);
	case EVENT_exec:
		return bindings_exec(&probes->bindings, event->pid);
	case EVENT_exit:
	case EVENT_drop:
		bindings_exit(&probes->bindings, event->pid);
		return NULL;
	case JOB_RELEASE:
		err = bindings_resume(&probes->bindings);
		send(probes->spec.gate, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
		return err;
	default:
		__atomic_store_n(&probes->reviewing, false, __ATOMIC_RELAXED);
		return bindings_review(&probes->bindings);
	}
}

static void job_run(void *arg, void *item, bool cancelled)
{
	struct probes *probes = arg;
	scoped_free struct job *job = item;
	if (cancelled)
		return;
	pthread_mutex_lock(&probes->lock);
	size_t made = probes->bindings.made;
	probes_fail(probes, job_do(probes, job));
	if (probes->bindings.made > made && __atomic_load_n(&probes->settled, __ATOMIC_RELAXED))
		__atomic_store_n(&probes->late, true, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&probes->lock);
}

struct tracer_error *probes_create(struct collector *collector, const struct probe_spec *spec,
				   struct probes **ret)
{
	const struct recording *recording = collector_recording(collector);
	struct probes *probes = *ret = calloc(1, sizeof(*probes));
	if (!probes)
		return tracer_error_nomem();
	*probes = (struct probes){
		.collector = collector,
		.spec = *spec,
		.everywhere = recording->all && !recording->restricted,
		.attacher = { .run = job_run, .arg = probes },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.files.channel = -1,
		.files.setup.threads_only = recording_flag(recording, "no_children"),
		.files.expects_patches = spec->gate,
		.bindings.files = &probes->files,
		.bindings.skips = spec->skips,
		.bindings.arg = spec->arg,
		.bindings.suspended = spec->gate,
	};
	uprobe_events_sweep();
	TRY(uprobe_events_init(&probes->files.setup.events));
	for (unsigned i = 0; i < PROBE_PROGRAM_LIMIT && spec->programs[i].program; i++)
		bpf_program__set_autoload(spec->programs[i].program, true);
	bpf_map__set_max_entries(collector_bpf(collector)->maps.site_cookies, SITE_COOKIE_LIMIT);
	return collector_channel(collector, spec->name, &probes->files.channel);
}

void probes_start(struct probes *probes)
{
	struct site_setup *setup = &probes->files.setup;
	setup->cookies_fd = bpf_map__fd(collector_bpf(probes->collector)->maps.site_cookies);
	for (unsigned i = 0; i < PROBE_PROGRAM_LIMIT && probes->spec.programs[i].program; i++) {
		setup->programs[i].fd = bpf_program__fd(probes->spec.programs[i].program);
		setup->programs[i].on_return = probes->spec.programs[i].on_return;
	}
}

static bool event_matters(const struct probes *probes, const struct tracer_event *event)
{
	if (event->kind == EVENT_mapping)
		return (event->mapping.prot & PROT_EXEC) &&
		       (event->mapping.inode || (uint32_t)event->mapping.build_id);
	if (!event->pid || probes->everywhere)
		return false;
	/* A process lasts until its last thread has gone, which need not be its first. */
	if (event->kind == EVENT_exit || event->kind == EVENT_drop)
		return !collector_is_target(probes->collector, event->pid, event->time + 1);
	return event->kind == EVENT_exec || (event->kind == EVENT_fork && event->pid == event->tid);
}

void probes_observe(struct probes *probes, const struct tracer_event *event)
{
	if (!event_matters(probes, event))
		return;
	struct bytes path =
		event_bytes(event, event->kind == EVENT_mapping ? event->mapping.path : 0);
	struct job *job = malloc(sizeof(*job) + path.size + 1);
	if (job) {
		job->event = *event;
		bytes_to_string(path, job->path, path.size + 1);
	}
	if (!job || !worker_add(&probes->attacher, job)) {
		free(job);
		probes_fail(probes, tracer_error_nomem());
	}
}

struct tracer_error *probes_settle(struct probes *probes)
{
	const struct recording *recording = collector_recording(probes->collector);
	worker_wait(&probes->attacher);
	pthread_mutex_lock(&probes->lock);
	int fd;
	for (size_t i = 0; (fd = message_fd(&recording->request, probes->spec.name, i)) >= 0; i++) {
		/* A short command may be gone before its mappings are looked at. */
		char link[32], path[PATH_MAX] = "";
		snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
		if (readlink(link, path, sizeof(path) - 1) > 0)
			path_note(probes, path);
		vec_for_each(&recording->pids, pid)
			probes_fail(probes, file_bind(probes, fd, *pid, 0));
		vec_for_each(&recording->descendants, pid)
			probes_fail(probes, file_bind(probes, fd, *pid, 0));
	}
	pthread_mutex_unlock(&probes->lock);
	__atomic_store_n(&probes->settled, true, __ATOMIC_RELAXED);
	if (probes->spec.strict && probes->failure &&
	    tracer_error_errno(probes->failure) != EOPNOTSUPP)
		return take_ptr(probes->failure);
	probes_drain(probes);
	return NULL;
}

bool probes_exist(const struct probes *probes)
{
	return __atomic_load_n(&probes->any, __ATOMIC_RELAXED);
}

bool probes_came_late(const struct probes *probes)
{
	return __atomic_load_n(&probes->late, __ATOMIC_RELAXED);
}

static bool job_post(struct probes *probes, uint32_t kind)
{
	struct job *job = calloc(1, sizeof(*job));
	if (job)
		job->event.kind = kind;
	if (job && worker_add(&probes->attacher, job))
		return true;
	free(job);
	return false;
}

static void review_schedule(struct probes *probes)
{
	if (!probes->settled || now_ns() - probes->review_time < REVIEW_INTERVAL_NS ||
	    __atomic_exchange_n(&probes->reviewing, true, __ATOMIC_RELAXED))
		return;
	probes->review_time = now_ns();
	if (!job_post(probes, 0))
		__atomic_store_n(&probes->reviewing, false, __ATOMIC_RELAXED);
}

/* A client that has died opens the gate too. */
static void gate_check(struct probes *probes)
{
	char word;
	if (!probes->spec.gate || probes->gate_is_open ||
	    (recv(probes->spec.gate, &word, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN))
		return;
	probes->gate_is_open = true;
	if (!job_post(probes, JOB_RELEASE))
		probes_fail(probes, tracer_error_nomem());
}

void probes_drain(struct probes *probes)
{
	gate_check(probes);
	review_schedule(probes);
	struct tracer_error *err = __atomic_exchange_n(&probes->failure, NULL, __ATOMIC_ACQUIRE);
	if (err && probes->warnings++ < WARNING_LIMIT)
		collector_warn(probes->collector, "some %s probes are missing: %s",
			       probes->spec.name, tracer_error_message(err));
	tracer_error_destroy(err);
}

uint64_t probes_switch(struct probes *probes, bool on)
{
	pthread_mutex_lock(&probes->lock);
	uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	if (on)
		probes_fail(probes, bindings_resume(&probes->bindings));
	else
		bindings_suspend(&probes->bindings);
	pthread_mutex_unlock(&probes->lock);
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
}

void probes_hang_up(struct probes *probes)
{
	shutdown(probes->files.channel, SHUT_RDWR);
}

void probes_destroy(struct probes *probes)
{
	if (!probes)
		return;
	probes_hang_up(probes);
	worker_deinit(&probes->attacher);
	bindings_deinit(&probes->bindings);
	probed_files_deinit(&probes->files);
	uprobe_events_deinit(&probes->files.setup.events);
	intern_deinit(&probes->paths);
	map_deinit(&probes->skipped);
	tracer_error_destroy(probes->failure);
	free(probes);
}
