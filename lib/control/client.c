#include "control/client.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "control/request.h"
#include "sys/installed.h"

struct tracer_error *client_connect(const char *path, int *ret)
{
	struct sockaddr_un address;
	TRY(socket_address(path, &address));
	scoped_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd >= 0 && !connect(fd, &address, sizeof(address))) {
		*ret = take_fd(fd);
		return NULL;
	}
	if (errno == ENOENT || errno == ECONNREFUSED || errno == ENOTDIR)
		return tracer_error_create(
			-ENOENT, "no daemon listens on %s; start it: sudo systemctl start tracer",
			path);
	if (errno == EACCES)
		return tracer_error_create(-EACCES,
					   "no permission to use %s; use sudo, or join the group "
					   "(sudo usermod -aG tracer $USER) and log in again",
					   path);
	return tracer_error_create(errno, "connect to %s", path);
}

/* The daemon outlives the client by its clean-up, and must not keep a caller's pipes open. */
static int spawn_daemon(char *program, int socket)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	int log = getenv("TRACER_DEBUG") ? STDERR_FILENO : STDOUT_FILENO;
	int result = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
	result = result
			 ?: posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null",
							     O_WRONLY, 0);
	result = result ?: posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
	result = result ?: posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	result = result
			 ?: posix_spawn(NULL, program, &actions, &attributes,
					(char *[]){ program, "--private", NULL }, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return result;
}

struct tracer_error *client_start_private(int *ret)
{
	scoped_free char *program = NULL;
	TRY(installed_path("tracerd", &program));
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket");
	scoped_fd ours = ends[0];
	scoped_fd theirs = ends[1];
	int result = spawn_daemon(program, theirs);
	if (result)
		return tracer_error_create(result, "start %s", program);
	*ret = take_fd(ours);
	return NULL;
}

struct tracer_error *client_send(int socket, const struct message *request)
{
	struct tracer_error *err = message_send(socket, request);
	if (!err || (tracer_error_errno(err) != EPIPE && tracer_error_errno(err) != ECONNRESET))
		return err;
	scoped_message refusal = { 0 };
	struct tracer_error *reason = client_receive(socket, &refusal);
	if (reason)
		tracer_error_destroy(err);
	return reason ?: err;
}

struct tracer_error *client_receive(int socket, struct message *ret)
{
	scoped_message reply = { 0 };
	TRY(message_receive(socket, &reply));
	if (!reply.body)
		return tracer_error_create(
			-ECONNRESET,
			"tracerd went away; `journalctl -u tracer` or dmesg may say why");
	TRY(message_error(&reply));
	*ret = message_take(&reply);
	return NULL;
}

struct tracer_error *client_call(const char *path, const struct message *request,
				 struct message *ret)
{
	scoped_fd socket = -1;
	TRY(client_connect(path, &socket));
	TRY(client_send(socket, request));
	return client_receive(socket, ret);
}
