/*
 * Serves shared/runtime_protocol.h. A thread of its own does, since the writer waits for the answer
 * and the draining thread may be waiting for the writer.
 */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/map.h"
#include "collector/collector.h"
#include "collector/files/pool.h"
#include "shared/file_protocol.h"
#include "shared/runtime_protocol.h"
#include "shared/sandbox.h"
#include "symbols/packet.h"
#include "sys/descriptors.h"
#include "sys/procfs.h"
#include "tracer.skel.h"
#include "wire/go_records.h"

#define PLANS_WAIT (500 * MSEC)
#define GENERATED_CODE_ROUND (15 * MSEC)

/* The standing of a target whose memory the writer has not been given. Otherwise it is the time. */
#define UNREAD 1

/* Its thread is never joined, so it lasts as long as the process. */
static struct runtime_server {
	int channel;
	struct credentials client;
	bool restricted, follows_heap;
	pthread_mutex_t lock;	/* Guards the rest. */
	struct tracer_bpf *bpf; /* NULL once the recording is over. */
	struct map processes;	/* The standing of each target, by pid. */
} server = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* 0 if it is no target. */
static uint64_t standing_of(uint32_t pid)
{
	pthread_mutex_lock(&server.lock);
	const struct map_entry *entry = map_find(&server.processes, pid);
	uint64_t standing = entry ? entry->value : 0;
	pthread_mutex_unlock(&server.lock);
	return standing;
}

static void reply_send(const struct runtime_request *request, int errnum, int fd)
{
	struct file_reply reply = { request->serial, errnum };
	packet_send(server.channel, &reply, sizeof(reply), fd);
}

static int thread_memory_open(uint32_t pid, uint32_t tid)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/task/%u/mem", pid, tid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* Opening the file is the kernel's own check of the attach right. Gives 0 or an errno. */
static int memory_send(const struct runtime_request *request)
{
	scoped_fd fd = thread_memory_open(request->pid, request->tid);
	if (fd < 0)
		fd = thread_memory_open(request->pid, request->pid);
	if (fd < 0)
		return errno == ENOENT ? ESRCH : errno == EPERM ? EACCES : errno;
	reply_send(request, 0, fd);
	return 0;
}

/* fn gives 0 or an errno, and so does this. */
static int run_as_client(int (*fn)(const struct runtime_request *request),
			 const struct runtime_request *request)
{
	if (!server.restricted)
		return fn(request);
	pid_t helper = fork();
	if (helper < 0)
		return errno;
	if (!helper) {
		close_fds_except(&(int){ server.channel }, 1);
		_exit(sandbox_drop_privileges(&server.client) ? EACCES : fn(request));
	}
	int status;
	if (TEMP_FAILURE_RETRY(waitpid(helper, &status, 0)) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

static void serve_memory(const struct runtime_request *request)
{
	int errnum = ESRCH;
	uint64_t asked = now_ns();
	if (standing_of(request->pid))
		errnum = run_as_client(memory_send, request);
	if (errnum) {
		reply_send(request, errnum, -1);
		return;
	}
	pthread_mutex_lock(&server.lock);
	struct map_entry *entry = map_find(&server.processes, request->pid);
	if (entry)
		entry->value = asked;
	pthread_mutex_unlock(&server.lock);
}

static int go_sampling_switch(const struct runtime_request *request)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/mem", request->pid);
	scoped_fd fd = open(path, O_RDWR | O_CLOEXEC);
	uint64_t old,
		rate = request->kind == RUNTIME_START_GO_SAMPLING ? GO_DEFAULT_HEAP_INTERVAL : 0;
	if (fd < 0 || pread(fd, &old, sizeof(old), (off_t)request->address) != sizeof(old) ||
	    old != GO_DEFAULT_HEAP_INTERVAL - rate)
		return EINVAL;
	return pwrite(fd, &rate, sizeof(rate), (off_t)request->address) < 0 ? errno : 0;
}

static void serve_go_sampling(const struct runtime_request *request)
{
	bool allowed = server.follows_heap && standing_of(request->pid) > UNREAD;
	reply_send(request, allowed ? run_as_client(go_sampling_switch, request) : EPERM, -1);
}

/* A process has one plan. Java's and Go's frames need none, unlike those of an interpreter. */
static bool plan_store(const struct runtime_request *request)
{
	int plans = bpf_map__fd(server.bpf->maps.runtime_plans);
	struct runtime_plan kept;
	bool gives_way =
		request->plan.runtime == RUNTIME_JVM || request->plan.runtime == RUNTIME_GO;
	if (gives_way && !bpf_map_lookup_elem(plans, &request->pid, &kept) &&
	    kept.runtime != request->plan.runtime)
		return false;
	return !bpf_map_update_elem(plans, &request->pid, &request->plan, BPF_ANY);
}

static void serve_plan(const struct runtime_request *request)
{
	pthread_mutex_lock(&server.lock);
	const struct map_entry *entry = map_find(&server.processes, request->pid);
	if (server.bpf && entry && entry->value != UNREAD && plan_store(request)) {
		server.bpf->bss->runtime_plans_exist = true;
		if (request->plan.runtime == RUNTIME_GO)
			__atomic_store_n(&server.bpf->bss->go_plans_exist, true, __ATOMIC_RELAXED);
	}
	pthread_mutex_unlock(&server.lock);
	reply_send(request, 0, -1);
}

static uint32_t innermost_id(uint32_t tid)
{
	uint32_t id = 0, next;
	for (size_t level = 0; (next = procfs_status_id(tid, "NSpid", level)); level++)
		id = next;
	return id;
}

static void serve_thread(const struct runtime_request *request)
{
	scoped_vec struct id_list threads = { 0 };
	int answer = ESRCH;
	if (standing_of(request->pid) > UNREAD)
		tracer_error_destroy(procfs_threads(request->pid, &threads));
	for (size_t i = 0; i < threads.ids.count && answer == ESRCH; i++)
		if (innermost_id(threads.ids.items[i]) == request->tid)
			answer = -(int)threads.ids.items[i];
	reply_send(request, answer, -1);
}

static void *server_listen(void *arg)
{
	struct runtime_request request;
	while (TEMP_FAILURE_RETRY(read(server.channel, &request, sizeof(request))) ==
	       sizeof(request)) {
		if (request.kind == RUNTIME_OPEN_MEMORY)
			serve_memory(&request);
		else if (request.kind == RUNTIME_SET_PLAN)
			serve_plan(&request);
		else if (request.kind == RUNTIME_FIND_THREAD)
			serve_thread(&request);
		else if (request.kind == RUNTIME_START_GO_SAMPLING ||
			 request.kind == RUNTIME_STOP_GO_SAMPLING)
			serve_go_sampling(&request);
	}
	shutdown(server.channel, SHUT_RDWR);
	return NULL;
}

static struct tracer_error *runtimes_prepare(struct collector *collector, void *state, bool *active)
{
	const struct recording *recording = collector_recording(collector);
	*active = true;
	server.restricted = recording->restricted;
	server.follows_heap = recording_wants(recording, "heap");
	server.client =
		(struct credentials){ .uid = recording->client.uid, .gid = recording->client.gid };
	return collector_channel(collector, RUNTIME_CHANNEL, &server.channel);
}

static struct tracer_error *runtimes_start(struct collector *collector, void *state)
{
	server.bpf = collector_bpf(collector);
	int failure = thread_start(server_listen, NULL);
	return failure ? tracer_error_create(failure, "start the thread that serves runtimes")
		       : NULL;
}

/* What a running process does once the client has heard "started" must have its frames. */
static struct tracer_error *runtimes_attached(struct collector *collector, void *state)
{
	const struct recording *recording = collector_recording(collector);
	uint64_t wait = MIN(recording_number(recording, "duration") / 2 ?: UINT64_MAX, PLANS_WAIT);
	if (!recording->all && !recording_flag(recording, "from_exec"))
		collector_await_preview(collector, collector_start_time(collector) + wait);
	return NULL;
}

static void process_forget(uint32_t pid)
{
	map_remove(&server.processes, pid);
	if (server.bpf->bss->runtime_plans_exist)
		bpf_map_delete_elem(bpf_map__fd(server.bpf->maps.runtime_plans), &pid);
}

/*
 * A file may be a runtime's, whose plan must be in place before a short script ends. Generated code
 * is read from the process, which the writer must do before either has gone.
 */
static void code_notice(struct collector *collector, struct bytes path)
{
	if (bytes_equal(path, bytes_of_string("[anon]")))
		collector_hasten(collector, GENERATED_CODE_ROUND);
	else if (path.size && path.data[0] == '/')
		collector_publish_soon(collector);
}

static void runtimes_observe(struct collector *collector, void *state,
			     const struct tracer_event *event)
{
	if (event->kind == EVENT_mapping) {
		if (event->mapping.prot & PROT_EXEC && !collector_recording(collector)->all)
			code_notice(collector, event_bytes(event, event->mapping.path));
		return;
	}
	bool lives = collector_is_target(collector, event->pid, UINT64_MAX);
	pthread_mutex_lock(&server.lock);
	/*
	 * An exec has the time at which it began, but arrives after the mappings of its program.
	 * The writer may have made the new program's plan by then.
	 */
	const struct map_entry *known = map_find(&server.processes, event->pid);
	if (!lives || (event->kind == EVENT_exec && (!known || known->value < event->time)))
		process_forget(event->pid);
	struct map_entry *entry = lives ? map_insert(&server.processes, event->pid) : NULL;
	if (entry && !entry->value)
		entry->value = UNREAD;
	pthread_mutex_unlock(&server.lock);
}

static void runtimes_deinit(struct collector *collector, void *state)
{
	pthread_mutex_lock(&server.lock);
	server.bpf = NULL;
	map_deinit(&server.processes);
	pthread_mutex_unlock(&server.lock);
}

static const struct source_ops runtimes_source = {
	.name = "runtimes",
	.prepare = runtimes_prepare,
	.start = runtimes_start,
	.attached = runtimes_attached,
	.observe = runtimes_observe,
	.deinit = runtimes_deinit,
};
REGISTER(sources, runtimes_source);
