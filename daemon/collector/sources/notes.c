/* Warnings that the client's own processes have for the trace, a packet of text each. */
#include <sys/socket.h>

#include "collector/collector.h"

#define NOTE_LIMIT 16

static struct tracer_error *notes_prepare(struct collector *collector, void *state, bool *active)
{
	*active = message_fd(&collector_recording(collector)->request, "notes", 0) >= 0;
	return NULL;
}

static struct tracer_error *notes_drain(struct collector *collector, void *state)
{
	const struct message *request = &collector_recording(collector)->request;
	unsigned *count = state;
	char text[256];
	int fd;
	for (size_t i = 0; (fd = message_fd(request, "notes", i)) >= 0; i++) {
		ssize_t size;
		while (*count < NOTE_LIMIT &&
		       (size = recv(fd, text, sizeof(text), MSG_DONTWAIT)) > 0)
			collector_warn(collector, "%.*s%s", (int)size, text,
				       ++*count == NOTE_LIMIT ? "; further such notes are left out"
							      : "");
	}
	return NULL;
}

static const struct source_ops notes_source = {
	.name = "notes",
	.state_size = sizeof(unsigned),
	.prepare = notes_prepare,
	.drain = notes_drain,
};
REGISTER(sources, notes_source);
