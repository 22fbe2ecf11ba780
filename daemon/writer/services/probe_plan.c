#include "shared/probe_plan.h"

#include <limits.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "control/message.h"
#include "writer/writer.h"

static bool channel_ready(int channel)
{
	struct pollfd wanted = { .fd = channel, .events = POLLIN };
	return TEMP_FAILURE_RETRY(poll(&wanted, 1, 0)) > 0;
}

static struct tracer_error *request_send(int channel, int file_fd, int sites_fd)
{
	char link[32], path[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", file_fd);
	ssize_t size = readlink(link, path, sizeof(path) - 1);
	/* A path need not be UTF-8, so it travels in the memfd that the sites then replace. */
	if (size < 0 || pwrite(sites_fd, path, (size_t)size, 0) < 0)
		return tracer_error_create(errno, "name the file");

	scoped_message request = { 0 };
	TRY(message_init(&request, "plan", NULL));
	TRY(message_add_fd(&request, "file", file_fd));
	TRY(message_add_fd(&request, "sites", sites_fd));
	return message_send(channel, &request);
}

struct tracer_error *probe_plan_request(int channel, int file_fd, probe_plan *ret)
{
	scoped_fd sites_fd = memfd_create("tracer-probes", MFD_CLOEXEC);
	if (sites_fd < 0)
		return tracer_error_create(errno, "create a memfd");
	TRY(request_send(channel, file_fd, sites_fd));

	/* With a timeout, a stalled writer's late answer would pass for the next file's. */
	scoped_message answer = { 0 };
	TRY(message_receive(channel, &answer));
	TRY(message_error(&answer));
	if (!answer.body)
		return tracer_error_create(-EPIPE, "the writer did not say where the probes go");

	size_t count = (size_t)json_integer_value(json_object_get(answer.body, "count"));
	if (count > PROBE_SITE_LIMIT)
		return tracer_error_create(-E2BIG,
					   "%zu probes in one file are more than the %d "
					   "allowed; choose fewer functions",
					   count, PROBE_SITE_LIMIT);
	if (!vec_ensure(ret, count))
		return tracer_error_nomem();
	size_t size = count * sizeof(*ret->items);
	if (count && pread(sites_fd, ret->items, size, 0) != (ssize_t)size)
		return tracer_error_create(EIO, "read where the probes go");
	return NULL;
}

static struct tracer_error *request_answer(int channel, const struct message *request,
					   probe_planner_fn *fn, void *arg)
{
	char path[PATH_MAX] = "";
	int sites_fd = message_fd(request, "sites", 0);
	if (pread(sites_fd, path, sizeof(path) - 1, 0) < 0)
		return tracer_error_create(errno, "read the file's name");

	scoped_vec probe_plan plan = { 0 };
	TRY(fn(arg, message_fd(request, "file", 0), path, &plan));
	int errnum = write_all(sites_fd, plan.items, plan.count * sizeof(*plan.items));
	if (errnum)
		return tracer_error_create(errnum, "write where the probes go");
	return message_post(channel, "sites", json_pack("{sI}", "count", (json_int_t)plan.count));
}

void probe_plan_serve(struct writer *writer, const char *name, probe_planner_fn *fn, void *arg)
{
	int channel = writer_channel(writer, name);
	while (channel >= 0 && channel_ready(channel)) {
		scoped_message request = { 0 };
		tracer_error_destroy(message_receive(channel, &request));
		if (!request.body) {
			/* If it was the receiving that failed, the collector is waiting. */
			shutdown(channel, SHUT_RDWR);
			writer_unwatch(writer, channel);
			return;
		}
		struct tracer_error *err = request_answer(channel, &request, fn, arg);
		if (err)
			message_post_error(channel, err);
	}
}
