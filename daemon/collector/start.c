/* From a request to a live recording, and the release of all that took. */
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "collector/loader.h"
#include "collector/state.h"
#include "shared/buffer_size.h"
#include "tracer.skel.h"

static struct tracer_error *choose_programs(struct collector *collector, const char *names)
{
	for (size_t size; *(names += strspn(names, " ")); names += size) {
		char name[64];
		size = strcspn(names, " ");
		snprintf(name, sizeof(name), "%.*s", (int)size, names);
		struct bpf_program *program =
			bpf_object__find_program_by_name(collector->bpf->obj, name);
		if (!program)
			return tracer_error_create(-ENOENT, "there is no BPF program %s", name);
		bpf_program__set_autoload(program, true);
	}
	return NULL;
}

static struct tracer_error *prepare_sources(struct collector *collector)
{
	recording_for_each_source(collector->recording, spec)
		TRY(choose_programs(collector, spec->programs ?: ""));
	if (!vec_reserve(&collector->sources, registry_size(sources)))
		return tracer_error_nomem();
	registry_for_each(sources, ops) {
		void *state = calloc(1, ops->state_size + 1);
		if (!state)
			return tracer_error_nomem();
		struct source *source = &collector->sources.items[collector->sources.count++];
		*source = (struct source){ ops, state };
		TRY(ops->prepare(collector, state, &source->active));
	}
	return NULL;
}

static struct tracer_error *launch_writer(struct collector *collector)
{
	TRY(writer_launch(collector->recording, &collector->queue, &collector->channels,
			  &collector->writer_fd, &collector->writer_pid));
	vec_for_each(&collector->channels, channel)
		close_if_open(&channel->fd);
	/* Whoever reads a pipe must see its end when the writer closes it. */
	int output = message_fd(&collector->recording->request, "output", 0);
	scoped_fd nothing = open("/", O_PATH | O_CLOEXEC);
	if (output >= 0 && dup3(nothing, output, O_CLOEXEC) < 0)
		return tracer_error_create(errno, "let go of the output");
	return NULL;
}

static struct tracer_error *await_writer(struct collector *collector)
{
	for (;;) {
		scoped_message message = { 0 };
		TRY(message_receive(collector->writer_fd, &message));
		TRY(message_error(&message));
		if (!message.body)
			return tracer_error_create(-EPIPE, "the writer died as it started");
		if (!strcmp(message_type(&message), "ready"))
			return NULL;
		tracer_error_destroy(message_send(collector->recording->control_fd, &message));
	}
}

struct tracer_error *collector_start(struct collector *collector)
{
	collector->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (collector->epoll_fd < 0)
		return tracer_error_create(errno, "create an epoll set");
	if (!vec_reserve(&collector->losses, 1))
		return tracer_error_nomem();
	TRY(cpus_init(collector));
	TRY(bpf_rings_allocate(collector));
	TRY(queue_init(&collector->queue));
	TRY(programs_open(collector));
	TRY(prepare_sources(collector));
	/* Before any program or perf event exists; the writer sets itself up meanwhile. */
	TRY(launch_writer(collector));
	TRY(programs_load(collector));
	for_each_active_source(collector, source)
		if (source->ops->start)
			TRY(source->ops->start(collector, source->state));
	TRY(await_writer(collector));

	setpriority(PRIO_PROCESS, 0, DRAIN_NICE);
	TRY(programs_mark_targets(collector));
	for_each_active_source(collector, source)
		if (source->ops->attached)
			TRY(source->ops->attached(collector, source->state));
	return NULL;
}

void collector_deinit(struct collector *collector)
{
	programs_detach(collector);
	perf_groups_close(collector);
	vec_for_each(&collector->sources, source) {
		if (source->active && source->ops->deinit)
			source->ops->deinit(collector, source->state);
		free(source->state);
	}
	vec_deinit(&collector->sources);
	bpf_rings_deinit(collector);
	loader_destroy(collector->loader);
	targets_deinit(collector);
	vec_deinit(&collector->losses);
	vec_for_each(&collector->channels, channel)
		close_if_open(&channel->fd);
	vec_deinit(&collector->channels);
	queue_deinit(&collector->queue);
	close_if_open(&collector->writer_fd);
	close_if_open(&collector->epoll_fd);
}
