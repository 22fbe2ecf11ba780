#include "record/heap_agent.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "record/keeper.h"
#include "record/targets.h"
#include "wire/user_ring.h"

#define WARNING_LIMIT 5

struct agent_keeper {
	struct keeper keeper;
	struct agent_options options;
	struct agent_recording *recording;
	int socket;
	bool insists;
	const void *ring, *trap; /* Mapped once the client has gone. */
	unsigned warnings;
};

static void keeper_warn(struct agent_keeper *heap, struct tracer_error *err)
{
	if (heap->warnings++ < WARNING_LIMIT)
		message_answer(heap->socket, "warning", message_error_fields(err));
	else
		tracer_error_destroy(err);
}

static struct tracer_error *process_attach(void *arg, uint32_t pid)
{
	struct agent_keeper *heap = arg;
	struct tracer_error *err = agent_attach(heap->recording, pid);
	if (!err)
		return map_insert(&heap->keeper.changed, pid) ? NULL : tracer_error_nomem();
	int cause = tracer_error_errno(err);
	if (heap->insists && cause != ESRCH)
		return tracer_error_wrap(err, "pid %u cannot have the agent", pid);
	/* The daemon speaks of a process that has gone, has no malloc, or is not the client's. */
	if (cause == ESRCH || cause == ENODATA || cause == EACCES)
		tracer_error_destroy(err);
	else
		keeper_warn(heap, tracer_error_wrap(err, "pid %u gets traps, not the agent", pid));
	return NULL;
}

/* The trap has a breakpoint, here too, for as long as the daemon records. */
static bool recording_runs(const struct user_ring *ring, const volatile struct user_ring *trap)
{
	return ring != MAP_FAILED && trap != MAP_FAILED && !user_ring_closed(ring) &&
	       trap->trap[0] != ring->trap[0];
}

/* The client says when it is over, unless it has detached or died. */
static bool end_await(struct keeper *keeper, int timeout_ms)
{
	struct agent_keeper *heap = (struct agent_keeper *)keeper;
	struct pollfd client = { heap->ring ? -1 : heap->socket, POLLIN };
	char byte;
	if (TEMP_FAILURE_RETRY(poll(&client, 1, timeout_ms)) > 0) {
		if (recv(heap->socket, &byte, 1, 0) > 0)
			return true;
		heap->ring = mmap(NULL, sizeof(struct user_ring), PROT_READ, MAP_SHARED,
				  heap->options.ring_fd, 0);
		heap->trap = mmap(NULL, sizeof(struct user_ring), PROT_READ | PROT_EXEC,
				  MAP_PRIVATE, heap->options.trap_fd, 0);
	}
	return heap->ring && !recording_runs(heap->ring, heap->trap);
}

/* The allocator's hooks come out without a pause, so it is the same if the process is held. */
static bool process_detach(struct keeper *keeper, uint32_t pid, bool is_held)
{
	struct agent_keeper *heap = (struct agent_keeper *)keeper;
	struct tracer_error *err = agent_detach(heap->recording, pid);
	if (err && tracer_error_errno(err) == ESTALE)
		keeper_warn(heap, tracer_error_wrap(err, "the heap of pid %u may be wrong", pid));
	else
		tracer_error_destroy(err);
	return !err;
}

/* The targets keep the ring mapped, and would keep its pages with it. */
static void ring_empty(int fd)
{
	struct stat status;
	if (!fstat(fd, &status))
		fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, USER_RING_HEADER_SIZE,
			  status.st_size - USER_RING_HEADER_SIZE);
}

static _Noreturn void keeper_main(struct agent_keeper *heap, const json_t *options)
{
	keeper_isolate(&heap->keeper, heap->socket, heap->options.ring_fd);
	struct tracer_error *err =
		agent_recording_create(heap->options, &heap->recording)
			?: targets_for_each(options, heap->keeper.client, process_attach, heap);
	if (err) {
		message_post_error(heap->socket, err);
	} else {
		message_answer(heap->socket, "attached",
			       json_pack("{sI sI}", "processes",
					 (json_int_t)heap->keeper.changed.count, "pause_ns",
					 (json_int_t)agent_pause_ns(heap->recording)));
		keeper_guard(&heap->keeper);
	}
	keeper_sweep(&heap->keeper);
	ring_empty(heap->options.ring_fd);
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

struct tracer_error *heap_keeper_start(struct record_session *session, struct agent_options options,
				       bool insists, struct heap_keeper *ret)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket");
	scoped_fd socket = ends[0];
	scoped_fd keepers_end = ends[1];
	struct agent_keeper heap = {
		{ WITHDRAWN_HEAP_HOOKS, options.trap_fd, .await_end = end_await,
		  .detach = process_detach },
		options,
		.socket = keepers_end,
		.insists = insists,
	};
	TRY(keeper_prepare(&heap.keeper, session));
	pid_t pid = fork();
	if (!pid)
		keeper_main(&heap, session->options);
	close_if_open(&keepers_end);
	close_if_open(&heap.keeper.notes);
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
