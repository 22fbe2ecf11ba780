/*
 * The supervisor, with its real sockets and checks, but no process behind a recording.
 *
 * Each line of the input is who speaks, a digit for how many descriptors go along, and a message.
 * a and b are connections of root's, c to f of two users'; k is the newest recording's collector,
 * and x is its exit.
 */
#include <sys/socket.h>
#include <sys/wait.h>

#include "fuzz.h"
#include "probes/trigger.h"
#include "server/server.h"
#include "shared/watches.h"
#include "syscall/selection.h"

#define CLIENT_COUNT 6
#define DESCRIPTOR_LIMIT 8
#define NO_SUCH_PID 0x3fffffff

struct collector {
	int fd;
	sd_event_child_handler_t on_exit;
	struct job *job;
};

static struct {
	struct server server;
	int clients[CLIENT_COUNT];
	VEC(struct collector) collectors;
	const struct recording *launching;
} world;

/* The linker's --wrap leads these calls here; see mk/fuzz.mk. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(job_launch) __wrap_job_launch, __real_job_launch;
__typeof__(fork) __wrap_fork;
__typeof__(kill) __wrap_kill;
__typeof__(sd_event_add_child) __wrap_sd_event_add_child;

struct tracer_error *__wrap_job_launch(struct job *job, struct recording *recording, pid_t client)
{
	struct watches watches;
	struct trigger_rule rule;
	const json_t *triggers = json_object_get(recording->options, "trigger");
	fuzz_may(watches_parse(recording, &watches));
	fuzz_may(syscall_select_listed(&(struct syscall_selection){ 0 },
				       json_object_get(recording->options, "syscalls")));
	for (size_t i = 0; i < json_array_size(triggers); i++)
		fuzz_may(
			trigger_parse(json_string_value(json_array_get(triggers, i)) ?: "", &rule));
	world.launching = recording;
	return __real_job_launch(job, recording, client);
}

pid_t __wrap_fork(void)
{
	struct collector collector = { .fd = dup(world.launching->control_fd) };
	fuzz_require(vec_push(&world.collectors, collector));
	return NO_SUCH_PID;
}

int __wrap_kill(pid_t pid, int signal)
{
	fuzz_require(pid == -NO_SUCH_PID);
	return 0;
}

int __wrap_sd_event_add_child(sd_event *loop, sd_event_source **source, pid_t pid, int options,
			      sd_event_child_handler_t handler, void *job)
{
	world.collectors.items[world.collectors.count - 1].on_exit = handler;
	world.collectors.items[world.collectors.count - 1].job = job;
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* In place of closer.c, whose thread for each descriptor would take most of the time. */
void closer_close(struct server *server, uid_t uid, int fd)
{
	close_if_open(&fd);
}

void closer_discard(struct server *server, uid_t uid, struct message *message)
{
	message_deinit(message);
}

void closer_deinit(struct server *server)
{
}

size_t closer_backlog(struct server *server, uid_t uid)
{
	return 0;
}

static void packet_post(int socket, struct bytes text, size_t fd_count)
{
	scoped_fd file = fd_count ? fuzz_file(bytes_of_string("")) : -1;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(DESCRIPTOR_LIMIT * sizeof(int))] = { 0 };
	struct msghdr packet = { .msg_iov = &(struct iovec){ (void *)text.data, text.size },
				 .msg_iovlen = 1 };
	if (fd_count) {
		packet.msg_control = control;
		packet.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		struct cmsghdr *rights = (struct cmsghdr *)control;
		*rights = (struct cmsghdr){ CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET,
					    SCM_RIGHTS };
		for (size_t i = 0; i < fd_count; i++)
			memcpy(CMSG_DATA(rights) + i * sizeof(int), &file, sizeof(int));
	}
	sendmsg(socket, &packet, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static int client_socket(size_t index)
{
	int ends[2];
	if (world.clients[index] >= 0)
		return world.clients[index];
	fuzz_require(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	connection_accept(&world.server, ends[1]);
	struct connection *connection = LIST_FIRST(&world.server.connections);
	if (connection && connection->fd == ends[1])
		connection->client.uid = (uid_t)(index / 2 * 1000);
	return world.clients[index] = ends[0];
}

/* Every reply must be a well-formed message. */
static void client_listen(int *socket)
{
	while (*socket >= 0) {
		scoped_message reply = { 0 };
		struct tracer_error *err = message_receive(*socket, &reply);
		int errnum = err ? tracer_error_errno(err) : 0;
		fuzz_must(errnum == EAGAIN || errnum == ECONNRESET ? NULL : err);
		tracer_error_destroy(err);
		if (errnum == EAGAIN)
			return;
		tracer_error_destroy(message_error(&reply));
		if (!reply.body)
			close_if_open(socket);
	}
}

static void world_settle(void)
{
	while (sd_event_run(world.server.loop, 0) > 0)
		continue;
	for (size_t i = 0; i < CLIENT_COUNT; i++)
		client_listen(&world.clients[i]);
}

static void collector_exit(void)
{
	struct collector collector = world.collectors.items[--world.collectors.count];
	close(collector.fd);
	collector.on_exit(NULL, &(siginfo_t){ .si_code = CLD_EXITED }, collector.job);
}

static void line_play(struct cursor line)
{
	unsigned who = cursor_u8(&line);
	size_t fd_count = cursor_u8(&line) % DESCRIPTOR_LIMIT, running = world.collectors.count;
	struct bytes text = cursor_take(&line, cursor_left(&line));
	if (who - 'a' < CLIENT_COUNT)
		packet_post(client_socket(who - 'a'), text, fd_count);
	else if (who == 'k' && running)
		packet_post(world.collectors.items[running - 1].fd, text, fd_count);
	else if (who == 'x' && running)
		collector_exit();
	world_settle();
}

static void world_end(void)
{
	list_for_each(&world.server.jobs, job)
		job_stop(job, NULL);
	while (world.collectors.count)
		collector_exit();
	while (!LIST_EMPTY(&world.server.connections))
		connection_destroy(LIST_FIRST(&world.server.connections));
	list_for_each(&world.server.jobs, job)
		job_forget(job);
	fuzz_require(LIST_EMPTY(&world.server.jobs));
	for (size_t i = 0; i < CLIENT_COUNT; i++)
		close_if_open(&world.clients[i]);
	sd_event_source_unref(world.server.audit_timer);
	sd_event_unref(world.server.loop);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	world.server = (struct server){ .private_fd = -1, .config = config_defaults() };
	world.server.config.recordings_per_user = 2;
	memset(world.clients, -1, sizeof(world.clients));
	fuzz_require(sd_event_new(&world.server.loop) >= 0);
	for (const uint8_t *end = data + size, *stop; data < end; data = stop + 1) {
		stop = memchr(data, '\n', (size_t)(end - data)) ?: end;
		line_play((struct cursor){ .data = data, .size = (size_t)(stop - data) });
	}
	world_end();
	return 0;
}
