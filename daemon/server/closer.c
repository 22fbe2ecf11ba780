/*
 * Closes the descriptors that clients have had a hand in. That can take as long as a client likes:
 * a socket lingers, a FUSE server never answers the flush, and a connection may hold either in an
 * unread message. So each is closed by a thread of its own, which does nothing else.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

#include "server/server.h"

#define STACK_SIZE (64 * KIB)
#define LOOK_INTERVAL (20 * USEC)
#define HURRY_SIGNAL SIGURG

struct closing {
	LIST_ENTRY(closing) link;
	pthread_t thread;
	int fd;
	uid_t uid;
};

static void on_hurry(int number)
{
}

static void *close_one(void *fd)
{
	close((int)(intptr_t)fd);
	return NULL;
}

static struct closing *closing_start(int fd, uid_t uid)
{
	struct closing *closing = malloc(sizeof(*closing));
	if (!closing)
		return NULL;
	*closing = (struct closing){ .fd = fd, .uid = uid };
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (pthread_create(&closing->thread, &attributes, close_one, (void *)(intptr_t)fd))
		free(take_ptr(closing));
	pthread_attr_destroy(&attributes);
	return closing;
}

/*
 * close() frees the number before it can block. From then on no collector inherits the file, and a
 * signal ends any lingering.
 */
static void closing_hurry(const struct closing *closing)
{
	while (fcntl(closing->fd, F_GETFD) >= 0)
		usleep(LOOK_INTERVAL / USEC);
	pthread_kill(closing->thread, HURRY_SIGNAL);
}

static void forget_finished(struct server *server)
{
	list_for_each(&server->closings, closing) {
		if (pthread_tryjoin_np(closing->thread, NULL))
			continue;
		LIST_REMOVE(closing, link);
		free(closing);
	}
}

static void close_all(struct server *server, uid_t uid, const int *fds, size_t count)
{
	signal(HURRY_SIGNAL, on_hurry);
	forget_finished(server);
	const struct closing *earlier = LIST_FIRST(&server->closings);
	for (size_t i = 0; i < count; i++) {
		struct closing *closing = closing_start(fds[i], uid);
		if (closing)
			LIST_INSERT_HEAD(&server->closings, closing, link);
		else
			close(fds[i]);
	}
	for (const struct closing *closing = LIST_FIRST(&server->closings); closing != earlier;
	     closing = LIST_NEXT(closing, link))
		closing_hurry(closing);
}

void closer_close(struct server *server, uid_t uid, int fd)
{
	if (fd >= 0)
		close_all(server, uid, &fd, 1);
}

void closer_discard(struct server *server, uid_t uid, struct message *message)
{
	if (message->fd_count)
		close_all(server, uid, message->fds, message->fd_count);
	message->fd_count = 0;
	message_deinit(message);
}

void closer_deinit(struct server *server)
{
	list_for_each(&server->closings, closing) {
		pthread_detach(closing->thread);
		LIST_REMOVE(closing, link);
		free(closing);
	}
}

size_t closer_backlog(struct server *server, uid_t uid)
{
	forget_finished(server);
	size_t count = 0;
	list_for_each(&server->closings, closing)
		count += closing->uid == uid;
	return count;
}
