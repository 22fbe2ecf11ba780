#include "writer/launch.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include "shared/sandbox.h"
#include "writer/handover.h"
#include "writer/state.h"

int writer_process_main(int socket, int handover_fd)
{
	static struct handover handover;
	static struct writer writer;
	prctl(PR_SET_NAME, "tracer-write");
	struct tracer_error *err = handover_read(handover_fd, &handover)
					   ?: sandbox_drop_privileges(&handover.recording.client);
	if (err) {
		message_post_error(socket, err);
		return EXIT_FAILURE;
	}
	writer = (struct writer){
		.recording = &handover.recording,
		.queue = &handover.queue,
		.channels = &handover.channels,
		.socket = socket,
	};
	return writer_main(&writer);
}

/* /proc/self/exe is the daemon's own release, even after an upgrade has replaced the file. */
static struct tracer_error *writer_exec(const struct recording *recording,
					const struct queue *queue, const channel_list *channels,
					int socket)
{
	int handover = -1;
	TRY(handover_write(recording, queue, channels, socket, &handover));
	char numbers[32];
	snprintf(numbers, sizeof(numbers), "%d,%d", socket, handover);
	execl("/proc/self/exe", "tracerd", WRITER_ARGUMENT, numbers, NULL);
	return tracer_error_create(errno, "run the writer");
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
	if (!child) {
		message_post_error(theirs, writer_exec(recording, queue, channels, theirs));
		_exit(EXIT_FAILURE);
	}
	close_if_open(&queue->memory);
	*socket = take_fd(ours);
	*pid = child;
	return NULL;
}
