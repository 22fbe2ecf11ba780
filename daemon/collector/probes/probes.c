#include "collector/probes/probes.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/shortage.h"
#include "collector/probes/uprobe.h"
#include "collector/probes/worker.h"
#include "sys/procfs.h"

#define WARNING_LIMIT 10
#define SITELESS_LIMIT 1024
/* Closing a link waits for a grace period, which those closed at the same time share. */
#define DETACHER_COUNT 32
#define EVERY_PROCESS 0
#define EXIT_GRACE_NS (100 * MSEC) /* For the other threads of a process that exits. */
#define REVIEW_INTERVAL_NS (50 * MSEC)

/* A file that has been asked about. It stays open only if it has sites. */
struct probed_file {
	int fd;
	bool everywhere;
	uint64_t change_time;
	size_t users; /* The processes that list it. */
	probe_plan plan;
};

struct file_use {
	struct probed_file *file;
	uprobe_links links;
};

struct probed_process {
	VEC(struct file_use) uses;
};

/* An event that brings code, or after which a process needs its links no more, with its path as its
 * heap. Without a kind, it asks for files_review(). */
struct job {
	struct tracer_event event;
	char path[];
};

struct probes {
	struct collector *collector;
	struct probe_spec spec;
	bool multi;
	int channel;
	unsigned warnings;
	uint64_t review_time;
	struct map headless; /* By pid: when a main thread ended before the others. */
	struct worker attacher, detachers[DETACHER_COUNT];
	unsigned next_detacher; /* The attacher's. */
	/* These belong to the attacher's thread, or to the caller while that one is idle. */
	struct map files;     /* By file_key(). */
	size_t files_kept;    /* By the last files_forget_siteless(). */
	struct map processes; /* By pid. */
	/* Atomic. */
	size_t count;
	bool settled, late, reviewing;
	struct tracer_error *failure;
};

static void probes_fail(struct probes *probes, struct tracer_error *err)
{
	struct tracer_error *none = NULL;
	if (err && !__atomic_compare_exchange_n(&probes->failure, &none, err, false,
						__ATOMIC_RELEASE, __ATOMIC_RELAXED))
		tracer_error_destroy(err);
}

static uint64_t nanoseconds_of(struct timespec time)
{
	return (uint64_t)time.tv_sec * SEC + (uint64_t)time.tv_nsec;
}

/* Without st_ctim, which a rename or a removal sets too. */
static uint64_t file_key(const struct stat *status)
{
	uint64_t key = hash_number(hash_number(status->st_dev) ^ status->st_ino);
	key = hash_number(key ^ (uint64_t)status->st_size);
	return hash_number(key ^ nanoseconds_of(status->st_mtim));
}

static void file_destroy(struct probed_file *file)
{
	if (!file)
		return;
	close_if_open(&file->fd);
	vec_deinit(&file->plan);
	free(file);
}

static void file_forget(struct probes *probes, uint64_t key)
{
	file_destroy(map_get(&probes->files, key));
	map_remove(&probes->files, key);
}

/* No process refers to those, and one that is mapped again is only asked about again. */
static void files_forget_siteless(struct probes *probes)
{
	scoped_vec VEC(uint64_t) keys = { 0 };
	map_for_each(&probes->files, entry) {
		const struct probed_file *file = entry->pointer;
		if (file && file->fd < 0 && !vec_push(&keys, entry->key))
			break;
	}
	vec_for_each(&keys, key)
		file_forget(probes, *key);
	probes->files_kept = probes->files.count;
}

/* Borrows fd. */
static struct tracer_error *file_plan(struct probes *probes, int fd, struct probed_file **ret)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return tracer_error_create(errno, "stat");
	if (probes->files.count >= probes->files_kept + SITELESS_LIMIT)
		files_forget_siteless(probes);
	uint64_t key = file_key(&status);
	const struct probed_file *known = map_get(&probes->files, key);
	/* One that was not kept open may have passed its inode on. */
	if (known && known->fd < 0 && known->change_time != nanoseconds_of(status.st_ctim))
		file_forget(probes, key);
	struct map_entry *entry = map_insert(&probes->files, key);
	if (entry && entry->pointer) {
		*ret = entry->pointer;
		return NULL;
	}
	struct probed_file *file = entry ? calloc(1, sizeof(*file)) : NULL;
	if (!file)
		return tracer_error_nomem();
	*ret = entry->pointer = file;
	file->fd = -1;
	file->change_time = nanoseconds_of(status.st_ctim);
	TRY(probe_plan_request(probes->channel, fd, &file->plan));
	if (file->plan.count && (file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return tracer_error_create(errno, "keep the file open");
	return NULL;
}

static int program_attach(struct probes *probes, struct probed_file *file, unsigned program,
			  uint32_t pid, uprobe_links *links, size_t *refused)
{
	scoped_free uint64_t *offsets = calloc(2 * file->plan.count, sizeof(*offsets));
	if (!offsets)
		return ENOMEM;
	uint64_t *cookies = offsets + file->plan.count;
	struct uprobe_request request = {
		.multi = probes->multi,
		.program_fd = bpf_program__fd(probes->spec.programs[program].program),
		.file_fd = file->fd,
		.on_return = probes->spec.programs[program].on_return,
		.pid = pid,
		.offsets = offsets,
		.cookies = cookies,
	};
	vec_for_each(&file->plan, site) {
		if (site->program != program)
			continue;
		offsets[request.count] = site->offset;
		cookies[request.count++] = site->cookie;
	}
	return uprobe_attach(request, links, refused);
}

static struct probed_process *process_get(struct probes *probes, uint32_t pid)
{
	struct map_entry *entry = map_insert(&probes->processes, pid);
	if (entry && !entry->pointer)
		entry->pointer = calloc(1, sizeof(struct probed_process));
	return entry ? entry->pointer : NULL;
}

static struct file_use *use_find(const struct probed_process *process,
				 const struct probed_file *file)
{
	vec_for_each(&process->uses, use)
		if (use->file == file)
			return use;
	return NULL;
}

static void use_deinit(struct file_use *use)
{
	vec_for_each(&use->links, link)
		close(*link);
	vec_deinit(&use->links);
}

static struct tracer_error *file_attach(struct probes *probes, struct probed_file *file,
					uint32_t pid)
{
	if (file->fd < 0 || file->everywhere)
		return NULL;
	struct probed_process *process = process_get(probes, pid);
	if (!process)
		return tracer_error_nomem();
	/* A link outlives an exec, and applies again if the new program maps the file. */
	if (use_find(process, file))
		return NULL;
	if (!vec_push(&process->uses, (struct file_use){ file }))
		return tracer_error_nomem();
	uprobe_links *links = &process->uses.items[process->uses.count - 1].links;
	file->users++;
	file->everywhere = pid == EVERY_PROCESS;
	if (__atomic_load_n(&probes->settled, __ATOMIC_RELAXED))
		__atomic_store_n(&probes->late, true, __ATOMIC_RELAXED);
	if (pid && kill((pid_t)pid, 0) < 0 && errno == ESRCH)
		return NULL;

	size_t refused = 0;
	for (unsigned i = 0; i < PROBE_PROGRAM_LIMIT && probes->spec.programs[i].program; i++) {
		int errnum = program_attach(probes, file, i, pid, links, &refused);
		if (errnum == ESRCH)
			return NULL;
		if (errnum)
			return tracer_error_create(errnum, "attach uprobes to process %u", pid);
	}
	__atomic_fetch_add(&probes->count, file->plan.count - refused, __ATOMIC_RELAXED);
	if (refused)
		return tracer_error_create(-EOPNOTSUPP, "the kernel cannot probe %zu of %zu places",
					   refused, file->plan.count);
	return NULL;
}

/* Takes the old plan's probes out before the new one's go in, which may be at the same places. */
static struct tracer_error *file_replan(struct probes *probes, uint64_t key)
{
	struct probed_file *file = map_get(&probes->files, key);
	scoped_vec VEC(uint32_t) pids = { 0 };
	if (!vec_reserve(&pids, file->users))
		return tracer_error_nomem();
	map_for_each(&probes->processes, entry) {
		struct probed_process *process = entry->pointer;
		struct file_use *use = process ? use_find(process, file) : NULL;
		if (!use)
			continue;
		use_deinit(use);
		*use = process->uses.items[--process->uses.count];
		(void)vec_push(&pids, (uint32_t)entry->key);
	}
	scoped_fd fd = take_fd(file->fd);
	file_forget(probes, key);
	if (!pids.count)
		return NULL;
	TRY(file_plan(probes, fd, &file));
	vec_for_each(&pids, pid)
		TRY(file_attach(probes, file, *pid));
	return NULL;
}

/*
 * The kernel binds a probe to an inode and an offset, and remembers the instruction that was there.
 * In a file that has been written over, it would corrupt the new code. And a deleted file keeps its
 * room on the disk for as long as it is open here.
 */
static void files_review(struct probes *probes)
{
	scoped_vec VEC(uint64_t) keys = { 0 };
	map_for_each(&probes->files, entry) {
		const struct probed_file *file = entry->pointer;
		struct stat status;
		if (file && file->fd >= 0 && !fstat(file->fd, &status) &&
		    (file_key(&status) != entry->key || (!status.st_nlink && !file->users)) &&
		    !vec_push(&keys, entry->key))
			break;
	}
	vec_for_each(&keys, key)
		probes_fail(probes, file_replan(probes, *key));
}

/* Opens nothing but a regular file: opening a device can have effects. */
static int regular_open(const char *path)
{
	struct stat status;
	scoped_fd handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
		return -1;
	char self[32];
	snprintf(self, sizeof(self), "/proc/self/fd/%d", handle);
	return open(self, O_RDONLY | O_CLOEXEC);
}

static int range_open(uint32_t pid, uint64_t start, uint64_t end)
{
	char path[96];
	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
	return regular_open(path);
}

/*
 * The mapping may have been split or joined since its record, so whatever code is there now is
 * taken. A record that has a build id has no inode, and two copies of a file share that id.
 */
static int mapping_open(uint32_t pid, const struct event_mapping *mapping)
{
	/* Reading all the maps for each of them would take quadratic time. */
	int fd = range_open(pid, mapping->start, mapping->start + mapping->size);
	if (fd >= 0)
		return fd;
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/maps", pid);
	scoped_file *maps = fopen(path, "re");
	scoped_free char *line = NULL;
	size_t capacity = 0;
	while (maps && getline(&line, &capacity, maps) > 0) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
		if (end <= mapping->start || start >= mapping->start + mapping->size ||
		    rest[strlen(" rw")] != 'x')
			continue;
		return range_open(pid, start, end);
	}
	return -1;
}

static bool probes_go_everywhere(const struct probes *probes)
{
	const struct recording *recording = collector_recording(probes->collector);
	return (recording->all || recording->cgroup_fd >= 0) && !recording->restricted;
}

static struct tracer_error *mapping_probe(struct probes *probes, const struct tracer_event *event)
{
	struct probed_file *file = NULL;
	scoped_fd fd = mapping_open(event->pid, &event->mapping);
	if (fd < 0 && errno_is_shortage(errno))
		return tracer_error_create(errno, "open it");
	if (fd < 0)
		return NULL; /* It is no longer mapped. */
	struct stat status;
	if (!fstat(fd, &status) && !map_find(&probes->files, file_key(&status)))
		files_review(probes);
	TRY(file_plan(probes, fd, &file));
	return file_attach(probes, file, probes_go_everywhere(probes) ? EVERY_PROCESS : event->pid);
}

static void process_destroy(void *unused, void *job, bool cancelled)
{
	struct probed_process *process = job;
	if (!process)
		return;
	vec_for_each(&process->uses, use)
		use_deinit(use);
	vec_deinit(&process->uses);
	free(process);
}

static void process_detach(struct probes *probes, uint32_t pid)
{
	struct probed_process *process = map_get(&probes->processes, pid);
	if (!process)
		return;
	map_remove(&probes->processes, pid);
	vec_for_each(&process->uses, use)
		use->file->users--;
	struct worker *detacher = &probes->detachers[probes->next_detacher++ % DETACHER_COUNT];
	if (!worker_add(detacher, process))
		process_destroy(NULL, process, false);
}

static void job_run(void *arg, void *item, bool cancelled)
{
	struct probes *probes = arg;
	scoped_free struct job *job = item;
	const struct tracer_event *event = &job->event;
	if (cancelled)
		return;
	if (!event->kind) {
		files_review(probes);
		__atomic_store_n(&probes->reviewing, false, __ATOMIC_RELAXED);
	} else if (event->kind == EVENT_mapping) {
		struct tracer_error *err = mapping_probe(probes, event);
		if (err)
			probes_fail(probes, tracer_error_wrap(err, "%s", job->path));
	} else if (event->kind == EVENT_fork) {
		struct probed_process *parent = map_get(&probes->processes, event->fork.parent_pid);
		for (size_t i = 0; parent && i < parent->uses.count; i++)
			probes_fail(probes,
				    file_attach(probes, parent->uses.items[i].file, event->pid));
	} else {
		process_detach(probes, event->pid);
	}
}

struct tracer_error *probes_create(struct collector *collector, const struct probe_spec *spec,
				   struct probes **ret)
{
	scoped_free struct probes *probes = calloc(1, sizeof(*probes));
	if (!probes)
		return tracer_error_nomem();
	*probes = (struct probes){
		.collector = collector,
		.spec = *spec,
		.multi = uprobe_multi_works(),
		.attacher = { .run = job_run, .arg = probes },
	};
	for (size_t i = 0; i < DETACHER_COUNT; i++)
		probes->detachers[i].run = process_destroy;
	TRY(collector_channel(collector, spec->name, &probes->channel));
	for (unsigned i = 0; i < PROBE_PROGRAM_LIMIT && spec->programs[i].program; i++) {
		bpf_program__set_autoload(spec->programs[i].program, true);
		if (probes->multi)
			bpf_program__set_expected_attach_type(spec->programs[i].program,
							      ATTACH_UPROBE_MULTI);
	}
	*ret = take_ptr(probes);
	return NULL;
}

static bool event_matters(const struct probes *probes, const struct tracer_event *event)
{
	if (event->kind == EVENT_mapping)
		return (event->mapping.prot & PROT_EXEC) &&
		       (event->mapping.inode || (uint32_t)event->mapping.build_id);
	if (!event->pid)
		return false;
	/* A process lasts until its last thread has gone, which need not be its first. */
	if (event->kind == EVENT_exit || event->kind == EVENT_drop)
		return !collector_is_target(probes->collector, event->pid, event->time + 1);
	/* Links are bound to the first thread, which an exec by another replaces. */
	if (event->kind == EVENT_exec)
		return event->exec.old_tid != event->tid;
	return event->kind == EVENT_fork && event->pid == event->tid;
}

void probes_observe(struct probes *probes, const struct tracer_event *event)
{
	bool matters = event_matters(probes, event);
	if (event->kind == EVENT_exit && !matters && event->pid == event->tid &&
	    !probes_go_everywhere(probes)) {
		struct map_entry *entry = map_insert(&probes->headless, event->pid);
		if (entry)
			entry->value = event->time;
	}
	if (!matters)
		return;
	if (event->kind != EVENT_mapping)
		map_remove(&probes->headless, event->pid);
	/* The child may be gone, and the recording over, before the attacher comes to it. */
	if (event->kind == EVENT_fork && probes->settled && probes_count(probes) &&
	    !probes_go_everywhere(probes))
		__atomic_store_n(&probes->late, true, __ATOMIC_RELAXED);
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

struct tracer_error *probes_attach_everywhere(struct probes *probes, int fd)
{
	struct probed_file *file = NULL;
	TRY(file_plan(probes, fd, &file));
	return file_attach(probes, file, EVERY_PROCESS);
}

static struct tracer_error *request_file_probe(struct probes *probes, int fd)
{
	const struct recording *recording = collector_recording(probes->collector);
	struct probed_file *file = NULL;
	TRY(file_plan(probes, fd, &file));
	for (size_t i = 0; i < recording->pids.count; i++)
		TRY(file_attach(probes, file, recording->pids.items[i]));
	return NULL;
}

struct tracer_error *probes_settle(struct probes *probes)
{
	const struct message *request = &collector_recording(probes->collector)->request;
	worker_wait(&probes->attacher);
	for (size_t i = 0; message_fd(request, probes->spec.name, i) >= 0; i++)
		probes_fail(probes,
			    request_file_probe(probes, message_fd(request, probes->spec.name, i)));
	__atomic_store_n(&probes->settled, true, __ATOMIC_RELAXED);
	if (probes->spec.strict && probes->failure &&
	    tracer_error_errno(probes->failure) != EOPNOTSUPP)
		return take_ptr(probes->failure);
	probes_drain(probes);
	return NULL;
}

size_t probes_count(const struct probes *probes)
{
	return __atomic_load_n(&probes->count, __ATOMIC_RELAXED);
}

bool probes_came_late(const struct probes *probes)
{
	return __atomic_load_n(&probes->late, __ATOMIC_RELAXED);
}

static bool process_has_memory(uint32_t pid)
{
	struct id_list threads = { 0 };
	bool found = false;
	tracer_error_destroy(procfs_threads(pid, &threads));
	vec_for_each(&threads.ids, tid)
		found = found || procfs_status_id(*tid, "VmSize", 0);
	vec_deinit(&threads.ids);
	return found;
}

/* The kernel finds a process's probes through its main thread. */
static void headless_check(struct probes *probes)
{
	map_for_each(&probes->headless, entry) {
		uint32_t pid = (uint32_t)entry->key;
		if (!entry->value || now_ns() < entry->value + EXIT_GRACE_NS)
			continue;
		entry->value = 0;
		if (process_has_memory(pid))
			probes_fail(probes,
				    tracer_error_create(
					    -EOPNOTSUPP,
					    "those of process %u ended with its main thread", pid));
	}
}

static void review_schedule(struct probes *probes)
{
	if (!probes->settled || now_ns() - probes->review_time < REVIEW_INTERVAL_NS ||
	    __atomic_exchange_n(&probes->reviewing, true, __ATOMIC_RELAXED))
		return;
	probes->review_time = now_ns();
	struct job *job = calloc(1, sizeof(*job));
	if (job && worker_add(&probes->attacher, job))
		return;
	free(job);
	__atomic_store_n(&probes->reviewing, false, __ATOMIC_RELAXED);
}

void probes_drain(struct probes *probes)
{
	headless_check(probes);
	review_schedule(probes);
	struct tracer_error *err = __atomic_exchange_n(&probes->failure, NULL, __ATOMIC_ACQUIRE);
	if (err && probes->warnings++ < WARNING_LIMIT)
		collector_warn(probes->collector, "some %s probes are missing: %s",
			       probes->spec.name, tracer_error_message(err));
	tracer_error_destroy(err);
}

void probes_destroy(struct probes *probes)
{
	if (!probes)
		return;
	/* The attacher may be waiting for a writer that has stalled. */
	shutdown(probes->channel, SHUT_RDWR);
	worker_deinit(&probes->attacher);
	map_for_each(&probes->processes, entry)
		process_destroy(NULL, entry->pointer, false);
	for (size_t i = 0; i < DETACHER_COUNT; i++)
		worker_deinit(&probes->detachers[i]);
	map_for_each(&probes->files, entry)
		file_destroy(entry->pointer);
	map_deinit(&probes->files);
	map_deinit(&probes->headless);
	map_deinit(&probes->processes);
	tracer_error_destroy(probes->failure);
	free(probes);
}
