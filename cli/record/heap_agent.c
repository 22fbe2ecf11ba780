#include "record/heap_agent.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/map.h"
#include "sys/memfd.h"
#include "sys/procfs.h"
#include "wire/user_ring.h"

#define WARNING_LIMIT 5
#define WATCH_INTERVAL_US 100000
#define DETACH_PASS_LIMIT 16

struct keeper {
	struct agent_options options;
	struct agent_recording *recording;
	int socket;
	uint32_t client;
	bool insists;
	struct map attached; /* By pid. */
	unsigned warnings;
};

static void keeper_warn(struct keeper *keeper, struct tracer_error *err)
{
	if (keeper->warnings++ < WARNING_LIMIT)
		message_answer(keeper->socket, "warning", message_error_fields(err));
	else
		tracer_error_destroy(err);
}

static struct tracer_error *targets_list(const json_t *options, struct id_list *ret)
{
	static const char *const keys[] = { "pid", "tid" };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		size_t index;
		const json_t *id;
		json_array_foreach(json_object_get(options, keys[i]), index, id)
			if (!vec_push(&ret->ids, procfs_status_id((uint32_t)json_integer_value(id),
								  "Tgid", 0)))
				return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *process_attach(struct keeper *keeper, uint32_t pid)
{
	struct tracer_error *err = agent_attach(keeper->recording, pid);
	if (!err)
		return map_insert(&keeper->attached, pid) ? NULL : tracer_error_nomem();
	int cause = tracer_error_errno(err);
	if (keeper->insists && cause != ESRCH)
		return tracer_error_wrap(err, "pid %u cannot have the agent", pid);
	/* The daemon speaks of a process that has gone, has no malloc, or is not the client's. */
	if (cause == ESRCH || cause == ENODATA || cause == EACCES)
		tracer_error_destroy(err);
	else
		keeper_warn(keeper,
			    tracer_error_wrap(err, "pid %u gets traps, not the agent", pid));
	return NULL;
}

/* A parent comes before its children are listed: any that it forks later are born with the hooks.
 */
static struct tracer_error *targets_attach(struct keeper *keeper, const json_t *options)
{
	scoped_vec struct id_list queue = { 0 };
	scoped(map_deinit) struct map seen = { 0 };
	TRY(targets_list(options, &queue));
	size_t named = queue.ids.count, roots = json_array_size(json_object_get(options, "pid"));
	for (size_t i = 0; i < queue.ids.count; i++) {
		uint32_t pid = queue.ids.items[i];
		struct map_entry *entry = map_insert(&seen, pid);
		if (!entry)
			return tracer_error_nomem();
		if (entry->value++ || pid == keeper->client)
			continue;
		TRY(process_attach(keeper, pid));
		if ((i < roots || i >= named) && !option_given(options, "no_children"))
			TRY(procfs_children(pid, &queue));
	}
	return NULL;
}

/* The trap has a breakpoint, here too, for as long as the daemon records. */
static bool recording_runs(const struct user_ring *ring, const volatile struct user_ring *trap)
{
	return ring != MAP_FAILED && trap != MAP_FAILED && !user_ring_closed(ring) &&
	       trap->trap[0] != ring->trap[0];
}

/* The client says when it is over, unless it has detached or died. */
static void end_await(const struct keeper *keeper)
{
	char byte;
	if (TEMP_FAILURE_RETRY(recv(keeper->socket, &byte, 1, 0)) > 0)
		return;
	const void *ring = mmap(NULL, sizeof(struct user_ring), PROT_READ, MAP_SHARED,
				keeper->options.ring_fd, 0);
	const void *trap = mmap(NULL, sizeof(struct user_ring), PROT_READ | PROT_EXEC, MAP_PRIVATE,
				keeper->options.trap_fd, 0);
	while (recording_runs(ring, trap))
		usleep(WATCH_INTERVAL_US);
}

static void process_detach(struct keeper *keeper, uint32_t pid)
{
	struct tracer_error *err = agent_detach(keeper->recording, pid);
	if (err && tracer_error_errno(err) == ESTALE)
		keeper_warn(keeper, tracer_error_wrap(err, "the heap of pid %u may be wrong", pid));
	else
		tracer_error_destroy(err);
}

/* Heirs of the hooks may have left the tree, so every process that is younger than we are is asked.
 */
static void targets_detach(struct keeper *keeper)
{
	uint32_t self = procfs_self();
	uint64_t birth = procfs_stat_field(self, STAT_START_TIME);
	scoped(map_deinit) struct map asked = { 0 };
	map_for_each(&keeper->attached, entry)
		if (memfd_is_mapped_by(keeper->options.trap_fd, (uint32_t)entry->key))
			process_detach(keeper, (uint32_t)entry->key);
	bool found = keeper->attached.count;
	for (int pass = 0; found && pass < DETACH_PASS_LIMIT; pass++) {
		scoped_vec struct id_list all = { 0 };
		tracer_error_destroy(procfs_processes(&all));
		found = false;
		vec_for_each(&all.ids, pid) {
			struct map_entry *entry = map_insert(&asked, *pid);
			if ((entry && entry->value++) || *pid == self ||
			    map_find(&keeper->attached, *pid) ||
			    procfs_stat_field(*pid, STAT_START_TIME) < birth ||
			    !memfd_is_mapped_by(keeper->options.trap_fd, *pid))
				continue;
			process_detach(keeper, *pid);
			found = true;
		}
	}
}

/* The targets keep the ring mapped, and would keep its pages with it. */
static void ring_empty(int fd)
{
	struct stat status;
	if (!fstat(fd, &status))
		fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, USER_RING_HEADER_SIZE,
			  status.st_size - USER_RING_HEADER_SIZE);
}

/* Whoever reads the client's output must see it close. Only the recording's end is to end us. */
static void keeper_isolate(struct keeper *keeper)
{
	setsid();
	prctl(PR_SET_NAME, "tracer-keeper");
	int *kept[] = { &keeper->socket, &keeper->options.ring_fd, &keeper->options.trap_fd };
	int top = MAX(*kept[0], MAX(*kept[1], *kept[2]));
	for (int fd = 0; fd < top; fd++)
		if (fd != *kept[0] && fd != *kept[1] && fd != *kept[2])
			close(fd);
	close_range((unsigned)top + 1, ~0u, 0);
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	(void)!chdir("/");
}

static _Noreturn void keeper_main(struct keeper *keeper, const json_t *options)
{
	keeper_isolate(keeper);
	struct tracer_error *err = agent_recording_create(keeper->options, &keeper->recording)
					   ?: targets_attach(keeper, options);
	if (err) {
		message_post_error(keeper->socket, err);
	} else {
		message_answer(keeper->socket, "attached",
			       json_pack("{sI sI}", "processes", (json_int_t)keeper->attached.count,
					 "pause_ns",
					 (json_int_t)agent_pause_ns(keeper->recording)));
		end_await(keeper);
	}
	targets_detach(keeper);
	ring_empty(keeper->options.ring_fd);
	_exit(0);
}

/* Shows warnings until another message comes, or the keeper has gone. */
static struct tracer_error *keeper_hear(const struct heap_keeper *keeper, struct message *ret)
{
	for (;; message_deinit(ret)) {
		TRY(message_receive(keeper->socket, ret));
		if (!message_is(ret, "warning"))
			return message_error(ret);
		cli_warn("%s", message_string(ret, "message"));
	}
}

struct tracer_error *heap_keeper_start(const struct record_session *session,
				       struct agent_options options, bool insists,
				       struct heap_keeper *ret)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket");
	scoped_fd socket = ends[0];
	struct keeper keeper = { options, .socket = ends[1], .client = procfs_self(),
				 .insists = insists };
	pid_t pid = fork();
	if (!pid)
		keeper_main(&keeper, session->options);
	close_if_open(&ends[1]);
	if (pid < 0)
		return tracer_error_create(errno, "start a process to attach the agent");
	*ret = (struct heap_keeper){ pid, take_fd(socket) };
	scoped_message reply = { 0 };
	TRY(keeper_hear(ret, &reply));
	if (!message_is(&reply, "attached"))
		return tracer_error_create(-ECHILD, "the process that attaches the agent has died");
	ret->attached = message_number(&reply, "processes");
	ret->pause_ns = message_number(&reply, "pause_ns");
	return NULL;
}

void heap_keeper_stop(struct heap_keeper *keeper)
{
	if (!keeper->pid)
		return;
	scoped_message last = { 0 };
	message_answer(keeper->socket, "stop", NULL);
	tracer_error_destroy(keeper_hear(keeper, &last));
	close(keeper->socket);
	while (waitpid(keeper->pid, NULL, 0) < 0 && errno == EINTR)
		continue;
	*keeper = (struct heap_keeper){ 0 };
}
