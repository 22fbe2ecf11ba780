#include "writer/launch.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "shared/descriptors.h"
#include "shared/sandbox.h"
#include "writer/state.h"

#define ORPHAN_SECONDS 3

static struct tracer_error *close_other_fds(const struct writer *writer)
{
	const struct message *request = &writer->recording->request;
	scoped_vec VEC(int) kept = { 0 };
	bool ok = vec_push(&kept, writer->socket) && vec_push(&kept, writer->queue->doorbell);
	for (size_t i = 0; i < request->fd_count; i++)
		ok = ok && vec_push(&kept, request->fds[i]);
	vec_for_each(writer->channels, channel)
		ok = ok && vec_push(&kept, channel->fd);
	if (!ok)
		return tracer_error_nomem();
	close_fds_except(kept.items, kept.count);
	return NULL;
}

/* Ends a writer that outlives its collector, stuck on an output that nobody reads. */
static void *outlive_briefly(void *socket)
{
	struct pollfd hangup = { .fd = *(int *)socket };
	while (poll(&hangup, 1, -1) < 0)
		;
	sleep(ORPHAN_SECONDS);
	_exit(EXIT_FAILURE);
}

struct tracer_error *writer_confine(struct writer *writer)
{
	TRY(sandbox_close());
	pthread_t thread;
	int errnum = pthread_create(&thread, NULL, outlive_briefly, &writer->socket);
	return errnum ? tracer_error_create(errnum, "start the writer's watchdog") : NULL;
}

static int run_child(struct writer *writer)
{
	prctl(PR_SET_NAME, "tracer-write");
	madvise(writer->queue->shared, sizeof(*writer->queue->shared), MADV_DONTFORK);
	struct tracer_error *err =
		close_other_fds(writer) ?: sandbox_drop_privileges(&writer->recording->client);
	if (!err)
		return writer_main(writer);
	message_post_error(writer->socket, err);
	return EXIT_FAILURE;
}

struct tracer_error *writer_launch(struct recording *recording, struct queue *queue,
				   const channel_list *channels, int *socket, pid_t *pid)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create the writer's socket");
	scoped_fd ours = ends[0];
	scoped_fd theirs = ends[1];
	pid_t child = fork();
	if (child < 0)
		return tracer_error_create(errno, "start the writer");
	if (!child)
		_exit(run_child(&(struct writer){
			.recording = recording,
			.queue = queue,
			.channels = channels,
			.socket = theirs,
		}));
	*socket = take_fd(ours);
	*pid = child;
	return NULL;
}
