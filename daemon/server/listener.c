/* The control socket: systemd's, or one of our own. */
#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "server/server.h"

#define SOCKET_FLAGS (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)

static int on_connect(sd_event_source *source, int listener, uint32_t events, void *server)
{
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (fd >= 0)
		connection_accept(server, fd);
	return 0;
}

/* Removes what a killed daemon left, but neither a live daemon's socket nor any other file. */
static struct tracer_error *remove_stale(const struct sockaddr_un *address)
{
	const char *path = address->sun_path;
	struct stat st;
	if (lstat(path, &st) < 0)
		return NULL;
	if (!S_ISSOCK(st.st_mode))
		return tracer_error_create(-EEXIST, "%s is not a socket; choose another --socket",
					   path);
	scoped_fd probe = socket(AF_UNIX, SOCKET_FLAGS, 0);
	if (!connect(probe, address, sizeof(*address)) || errno != ECONNREFUSED)
		return tracer_error_create(
			-EADDRINUSE, "%s is in use; stop that daemon, or choose another --socket",
			path);
	return unlink(path) < 0 ? tracer_error_create(errno, "remove %s", path) : NULL;
}

static struct tracer_error *socket_bind(const char *path, int *ret)
{
	struct sockaddr_un address;
	TRY(socket_address(path, &address));
	TRY(remove_stale(&address));
	struct sockaddr_un parent = address;
	mode_t mask = umask(0);
	mkdir(dirname(parent.sun_path), 0755);

	scoped_fd fd = socket(AF_UNIX, SOCKET_FLAGS, 0);
	const struct group *group = getgrnam("tracer");
	umask(0117);
	int failed = fd < 0 || bind(fd, &address, sizeof(address)) < 0;
	umask(mask);
	if (!failed && group && !geteuid())
		failed = lchown(path, 0, group->gr_gid);
	if (failed || listen(fd, SOMAXCONN) < 0)
		return tracer_error_create(errno, "listen on %s", path);
	*ret = take_fd(fd);
	return NULL;
}

static struct tracer_error *socket_inherit(int count, int *ret)
{
	if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_SEQPACKET, 1, NULL, 0) <= 0)
		return tracer_error_create(
			-EINVAL,
			"tracer.socket must have one ListenSequentialPacket= and no other");
	if (fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK) < 0)
		return tracer_error_create(errno, "set up the inherited socket");
	*ret = SD_LISTEN_FDS_START;
	return NULL;
}

struct tracer_error *listener_open(struct server *server)
{
	int inherited = sd_listen_fds(true);
	scoped_fd fd = -1;
	TRY(inherited ? socket_inherit(inherited, &fd) : socket_bind(server->socket_path, &fd));
	server->socket_bound = !inherited;
	int result =
		sd_event_add_io(server->loop, &server->listener, fd, EPOLLIN, on_connect, server);
	if (result < 0)
		return tracer_error_create(-result, "watch the socket");
	sd_event_source_set_io_fd_own(server->listener, true);
	(void)take_fd(fd);
	return NULL;
}

void listener_close(struct server *server)
{
	if (server->socket_bound)
		unlink(server->socket_path);
	server->listener = sd_event_source_disable_unref(server->listener);
}
