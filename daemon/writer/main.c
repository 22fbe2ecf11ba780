/* A writer's life: set up the modules, then rounds until the collector says that it is over. */
#include <sys/eventfd.h>

#include "base/shortage.h"
#include "writer/state.h"

#define FLUSH_INTERVAL (800 * MSEC)
#define PROGRESS_INTERVAL (500 * MSEC)
#define BACKLOG_STEP (10 * MSEC)

static struct tracer_error *set_up(struct writer *writer)
{
	char cpus[16];
	writer->info = json_object();
	if (!writer->info || !vec_reserve(&writer->modules, registry_size(modules)))
		return tracer_error_nomem();
	snprintf(cpus, sizeof(cpus), "%ld", sysconf(_SC_NPROCESSORS_ONLN));
	writer_set_info(writer, "cpus", cpus);
	writer_watch(writer, writer->socket);
	writer_watch(writer, writer->queue->doorbell);
	registry_for_each(modules, ops) {
		struct map_entry *entry = map_insert(&writer->modules_by_ops, (uintptr_t)ops);
		void *state = entry ? calloc(1, ops->state_size + 1) : NULL;
		if (!state)
			return tracer_error_nomem();
		struct module *module = &writer->modules.items[writer->modules.count++];
		*module = (struct module){ ops, state, true };
		entry->pointer = module;
	}
	vec_for_each(&writer->modules, module) {
		module->active = false;
		TRY(module->ops->init(writer, module->state, &module->active));
	}
	TRY(writer_confine(writer));
	TRY(output_open(writer));
	TRY(take_ptr(writer->error));
	return message_post(writer->socket, "ready", NULL);
}

static void handle_until(struct writer *writer, uint64_t until)
{
	struct merge *merge = &writer->merge;
	uint64_t reached;
	do {
		reached = writer->stacks.look_ahead(writer, writer->stacks.state, merge, until);
		merge_until(merge, reached, writer_take_record, writer);
	} while (reached < until);
	__atomic_store_n(&writer->queue->shared->tail, merge_release(merge), __ATOMIC_RELEASE);
	__atomic_store_n(&writer->queue->shared->handled, until, __ATOMIC_RELEASE);
	if (merge->failed)
		writer_fail(writer, tracer_error_nomem());
}

/* Returns the watermark. */
static uint64_t gather(struct writer *writer)
{
	struct queue_shared *shared = writer->queue->shared;
	uint64_t watermark = __atomic_load_n(&shared->watermark, __ATOMIC_ACQUIRE);
	merge_scan(&writer->merge, writer->queue, __atomic_load_n(&shared->head, __ATOMIC_ACQUIRE));
	__atomic_store_n(&shared->previewed, writer->merge.scanned, __ATOMIC_RELEASE);
	for_each_active_module(writer, module)
		if (module->ops->poll)
			module->ops->poll(writer, module->state);
	return watermark;
}

bool writer_is_behind(const struct writer *writer)
{
	return merge_backlog(&writer->merge, writer->queue->shared->tail) > QUEUE_SIZE / 4;
}

static void run_round(struct writer *writer)
{
	uint64_t watermark = gather(writer);
	if (!writer->start_time)
		return;
	/* A backlog is taken a step at a time, so that the queue has room again soon. */
	const struct merge *merge = &writer->merge;
	if (merge->heap.count && merge->heap.items[0].time + BACKLOG_STEP < watermark &&
	    writer_is_behind(writer)) {
		watermark = merge->heap.items[0].time + BACKLOG_STEP;
		eventfd_write(writer->queue->doorbell, 1);
	}
	handle_until(writer, watermark);
	writer->time = MAX(writer->time, watermark);

	if (writer->wants_segment)
		output_begin_segment(writer, writer->time);
	output_check_size(writer, writer->time);
	uint64_t now = now_ns();
	if (now - writer->flush_time >= FLUSH_INTERVAL) {
		writer->flush_time = now;
		encoder_flush(writer->encoder, writer->time);
	}
	if (now - writer->progress_time >= PROGRESS_INTERVAL) {
		writer->progress_time = now;
		writer_reply(writer, "progress", output_totals(writer, now));
	}
	writer_fail(writer, encoder_error(writer->encoder) ?: shortage_error());
}

static void begin(struct writer *writer, uint64_t time)
{
	writer->start_time = writer->time = writer->flush_time = writer->progress_time = time;
	output_begin_segment(writer, time);
}

/* request is the collector's "end", or NULL if it has died. */
static struct tracer_error *end(struct writer *writer, const json_t *request)
{
	if (!writer->start_time)
		return NULL;
	gather(writer);
	handle_until(writer, UINT64_MAX);
	uint64_t time = (uint64_t)json_integer_value(json_object_get(request, "time"));
	writer->time = MAX(writer->time, time);
	for_each_active_module(writer, module)
		if (module->ops->finish)
			module->ops->finish(writer, module->state, writer->time);
	handle_until(writer, UINT64_MAX);
	TRY(take_ptr(writer->error));
	TRY(output_finish(writer, writer->time, json_is_true(json_object_get(request, "whole"))));

	json_t *fields = output_totals(writer, writer->time);
	if (writer->guard.reached)
		json_object_set_new(fields, "reason", json_string("max-size"));
	else
		json_object_set(fields, "reason", json_object_get(request, "reason"));
	return message_post(writer->socket, "finished", fields);
}

static void pass_to_modules(struct writer *writer, const struct message *message)
{
	run_round(writer);
	for_each_active_module(writer, module)
		if (module->ops->message && module->ops->message(writer, module->state, message))
			return;
}

static struct tracer_error *serve(struct writer *writer)
{
	while (!writer->error) {
		if (poll(writer->watched.items, writer->watched.count, -1) < 0 && errno != EINTR) {
			writer_fail(writer, tracer_error_create(errno, "wait for records"));
			break;
		}
		eventfd_t rings;
		if (writer->watched.items[WATCHED_DOORBELL].revents)
			eventfd_read(writer->queue->doorbell, &rings);
		if (writer->watched.items[WATCHED_SOCKET].revents) {
			scoped_message message = { 0 };
			writer_fail(writer, message_receive(writer->socket, &message));
			if (writer->error)
				break;
			const char *type = message_type(&message);
			if (!message.body || !strcmp(type, "end"))
				return end(writer, message.body);
			if (!strcmp(type, "begin"))
				begin(writer, message_number(&message, "time"));
			else
				pass_to_modules(writer, &message);
		}
		run_round(writer);
	}
	/* What came before the failure is still worth having. */
	if (writer->start_time)
		tracer_error_destroy(output_finish(writer, writer->time, false));
	return take_ptr(writer->error);
}

int writer_main(struct writer *writer)
{
	struct tracer_error *err = set_up(writer);
	size_t ready_modules = err ? 0 : writer->modules.count;
	if (err || (err = serve(writer)))
		message_post_error(writer->socket, err);
	tracer_error_destroy(take_ptr(writer->error));

	/* The encoder's thread calls into modules, and the model's objects may belong to them. */
	encoder_destroy(take_ptr(writer->encoder));
	model_deinit(&writer->model);
	for (size_t i = 0; i < ready_modules; i++) {
		struct module *module = &writer->modules.items[i];
		if (module->active && module->ops->deinit)
			module->ops->deinit(writer, module->state);
	}
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
