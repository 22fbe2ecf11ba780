/* Unwinds captured stacks, and gives the encoder its namer. */
#include "writer/modules/stacks.h"

#include <sys/mman.h>

#include "shared/record.h"
#include "shared/runtime_protocol.h"
#include "shared/sandbox.h"
#include "writer/modules/files.h"
#include "writer/sinks/ring.h"
#include "writer/stacks/gil.h"
#include "writer/stacks/identities.h"
#include "writer/stacks/kernel_redactor.h"
#include "writer/stacks/problems.h"
#include "writer/stacks/stack_ids.h"
#include "writer/stacks/tasks.h"
#include "writer/stacks/walks.h"

struct stacks {
	/* Two, so that reading a large debug file for the encoder never holds up a walk. */
	struct inspector *rules, *names;
	struct remote_finder rule_files, name_files;
	struct walks walks;
	uint64_t tasks_time, tasks_due; /* Of the last list of tasks, and of the next. */
	bool wants_tasks;
	struct captures captures;
	struct identities identities;
	struct problems problems;
	struct object *kernel;
	bool redacted, leaf_only;
	struct kernel_redactor redactor;
	struct stack_ids ids;
	struct gil_watch gil;
};

static const struct module_ops stacks_module;

static struct stacks *stacks_of(struct writer *writer)
{
	return writer_module(writer, &stacks_module);
}

static uint32_t stack_cut(struct encoder *encoder, enum cut_reason reason)
{
	struct unwound_frame mark = { .key = { reason, FRAME_TRUNCATED } };
	return frames_encode(encoder, 0, &mark, 1);
}

static uint32_t leaf_stack(struct stacks *stacks, struct encoder *encoder,
			   const struct process *process, const struct capture *capture,
			   const struct record *record)
{
	struct stack_snapshot snapshot;
	stack_start_fn *start = stacks->walks.starts[record->kind % RECORD_KIND_LIMIT];
	capture_read(capture, &snapshot, &(struct runtime_capture){ 0 });
	if (start && !start(record, &snapshot))
		return 0;
	struct unwound_frame leaf =
		unwinder_frame(stacks->walks.code, process, snapshot.registers[snapshot.abi->ip],
			       snapshot.ip_is_return ? FRAME_RETURN : 0);
	return frames_encode(encoder, 0, &leaf, 1);
}

static uint32_t user_stack(struct stacks *stacks, struct writer *writer,
			   const struct capture *capture, const struct record *record)
{
	struct encoder *encoder = writer_encoder(writer);
	const struct model *model = writer_model(writer);
	const struct process *process = model_process(model, record->pid);
	if (!process)
		return stack_cut(encoder, CUT_NO_OBJECT);
	if (stacks->leaf_only)
		return leaf_stack(stacks, encoder, process, capture, record);
	struct walked walked = walks_frames(&stacks->walks, model, process, capture, record);
	const struct process_runtimes *known = runtimes_known(&stacks->walks.runtimes, process);
	if (known && known->set.count)
		gil_watch_see(&stacks->gil, writer, record, &walked);
	return walked.count ? stack_ids_get(&stacks->ids, encoder, &walked)
			    : stack_cut(encoder, CUT_UNREADABLE);
}

static uint32_t kernel_stack(struct stacks *stacks, struct encoder *encoder, uint32_t callers,
			     const __u64 *addresses, size_t count, bool interrupted)
{
	while (count--) {
		struct unwound_frame frame = { stacks->kernel, { addresses[count], FRAME_KERNEL } };
		if (count || !interrupted)
			frame.key.flags |= FRAME_RETURN;
		if (stacks->redacted)
			frame.key.offset =
				kernel_redactor_hide(&stacks->redactor, frame.key.offset);
		callers = frames_encode(encoder, callers, &frame, 1);
	}
	return callers;
}

static uint32_t stacks_provide(struct writer *writer, void *state, const struct record *record)
{
	struct stacks *stacks = state;
	struct encoder *encoder = writer_encoder(writer);
	const struct capture *capture = captures_find(&stacks->captures, record);
	bool is_sample = record->kind == EVENT_sample;
	if (!capture)
		return is_sample ? stack_cut(encoder, CUT_UNREADABLE) : 0;
	if (stacks->leaf_only && is_sample && capture->kernel_count)
		return kernel_stack(stacks, encoder, 0, capture->kernel, 1, true);
	uint32_t user = capture->user ? user_stack(stacks, writer, capture, record) : 0;
	return kernel_stack(stacks, encoder, user, capture->kernel, capture->kernel_count,
			    is_sample);
}

static uint64_t stacks_look_ahead(struct writer *writer, void *state, const struct merge *merge,
				  uint64_t until)
{
	struct stacks *stacks = state;
	return walks_look_ahead(&stacks->walks, writer_model(writer), merge, until);
}

void stacks_set_start(struct writer *writer, unsigned kind, stack_start_fn *start)
{
	stacks_of(writer)->walks.starts[kind] = start;
}

uint32_t stacks_frame(struct writer *writer, const struct process *process, uint64_t address,
		      uint32_t flags)
{
	struct unwound_frame frame =
		unwinder_frame(stacks_of(writer)->walks.code, process, address, flags);
	return encoder_frame(writer_encoder(writer), frame.object, frame.key);
}

uint32_t stacks_of_data(struct writer *writer, const struct process *process, uint64_t address)
{
	struct unwound_frame frame = unwinder_data_frame(process, address);
	return frame.object ? frames_encode(writer_encoder(writer), 0, &frame, 1) : 0;
}

void stacks_describe_lock(struct writer *writer, const struct process *process,
			  const struct record *record, struct event_wait *wait)
{
	struct stacks *stacks = stacks_of(writer);
	const struct capture *capture = captures_find(&stacks->captures, record);
	const struct process_runtimes *known = runtimes_known(&stacks->walks.runtimes, process);
	for (size_t i = 0; known && capture && capture->user && i < known->set.count; i++) {
		struct runtime_process *runtime = known->set.items[i];
		if (!runtime->ops->awaited_lock || runtime->status != RUNTIME_ATTACHED)
			continue;
		struct stack_snapshot snapshot;
		struct runtime_capture taken;
		struct awaited_lock lock;
		capture_read(capture, &snapshot, &taken);
		if (taken.parts_runtime != runtime->ops->id)
			taken.part_count = 0;
		runtime_lock(runtime);
		bool awaits = runtime->ops->awaited_lock(runtime, runtime->state, &taken, &lock);
		runtime_unlock(runtime);
		if (!awaits)
			continue;
		struct unwound_frame name = {
			(struct object *)lock.name,
			{ 0, FRAME_SOURCE | frame_flags_of_runtime(runtime->ops->id) },
		};
		wait->flags |= WAIT_FOR_MONITOR;
		wait->futex = lock.address;
		wait->futex_symbol = frames_encode(writer_encoder(writer), 0, &name, !!lock.name);
		wait->owner_tid = lock.owner_tid;
	}
}

bool stacks_function(struct writer *writer, const struct process *process, uint64_t address,
		     uint64_t *start, struct bytes *code)
{
	const struct mapping *mapping = process_mapping(process, address);
	if (!mapping || !path_has_file(mapping->object->path))
		return false;
	uint64_t offset = address - mapping->start + mapping->offset, first;
	if (!inspector_function(stacks_inspector(writer), mapping->object, offset, &first, code))
		return false;
	*start = address - (offset - first);
	return true;
}

void stacks_each_runtime(struct writer *writer,
			 void (*fn)(void *arg, struct runtime_process *runtime), void *arg)
{
	map_for_each(&stacks_of(writer)->walks.runtimes.processes, entry) {
		const struct process_runtimes *known = entry->pointer;
		const struct process *process = model_process(writer_model(writer), known->pid);
		for (size_t i = 0; process && process->index == entry->key && i < known->set.count;
		     i++)
			if (known->set.items[i]->status == RUNTIME_ATTACHED)
				fn(arg, known->set.items[i]);
	}
}

struct inspector *stacks_inspector(struct writer *writer)
{
	return stacks_of(writer)->rules;
}

static void handle_capture(struct writer *writer, void *state, const struct record *record)
{
	captures_add(&((struct stacks *)state)->captures, record);
}

static bool screen_mapping(struct writer *writer, void *state, struct tracer_event *event)
{
	identities_complete(&((struct stacks *)state)->identities, event);
	return true;
}

static void preview_mapping(void *state, const struct record *record)
{
	struct stacks *stacks = state;
	struct tracer_event event;
	if (!record_to_event(record, &event) || !(event.mapping.prot & PROT_EXEC))
		return;
	identities_complete(&stacks->identities, &event);
	runtimes_preview(&stacks->walks.runtimes, &event);
}

static bool observe_mapping(struct writer *writer, void *state, struct tracer_event *event)
{
	if (event->task && event->mapping.prot & PROT_EXEC)
		runtimes_notice(&((struct stacks *)state)->walks.runtimes, writer_model(writer),
				event);
	return true;
}

static void handle_note(struct writer *writer, void *state, const struct record *record)
{
	struct runtimes *runtimes = &((struct stacks *)state)->walks.runtimes;
	runtimes_note(runtimes, writer_model(writer), record);
	struct runtime_pause *pause = &runtimes->remote.host.pause;
	if (!pause->count)
		return;
	struct encoder *encoder = writer_encoder(writer);
	struct tracer_event event;
	event_from_header(record, EVENT_pause, &event);
	event.pause = (struct event_pause){
		.runtime = encoder_string(encoder, bytes_of_string(runtime_name(pause->runtime))),
		.collector = encoder_string(encoder, bytes_of_string(pause->collector)),
		.count = pause->count,
		.duration_ns = pause->duration_ns,
	};
	pause->count = 0;
	writer_emit(writer, &event);
}

static struct tracer_error *inspector_start(struct stacks *stacks, struct writer *writer,
					    enum file_channel channel, struct remote_finder *files,
					    struct inspector **ret)
{
	remote_finder_init(files, writer_channel(writer, file_channel_name(channel)));
	struct inspector_options options = {
		.finder = &files->finder,
		.keep_fd = files->channel,
		/* Records pile up while a walk waits, but not while a name does. */
		.cpu_limit_ns = channel == FILES_FOR_RULES ? 5 * SEC : 0,
		.confine = sandbox_close_parser,
		.skips_perf_maps = !stacks->leaf_only,
		.on_problem = problems_add,
		.arg = &stacks->problems,
	};
	return inspector_create(&options, ret);
}

static struct tracer_error *stacks_init(struct writer *writer, void *state, bool *active)
{
	struct stacks *stacks = state;
	const struct recording *recording = writer_recording(writer);
	*active = true;
	stacks->redacted = recording->restricted;
	stacks->leaf_only = recording_flag(recording, "no_stacks");
	stacks->kernel = object_create(bytes_of_string(KERNEL_OBJECT), bytes_of_string(""));
	if (!stacks->kernel)
		return tracer_error_nomem();
	TRY(inspector_start(stacks, writer, FILES_FOR_RULES, &stacks->rule_files, &stacks->rules));
	TRY(inspector_start(stacks, writer, FILES_FOR_NAMES, &stacks->name_files, &stacks->names));
	TRY(walks_init(&stacks->walks, stacks->rules));
	remote_host_init(&stacks->walks.runtimes.remote, stacks->rules, &stacks->problems,
			 &stacks->identities.files, writer_channel(writer, RUNTIME_CHANNEL));
	stacks->identities.inspector = stacks->rules;
	remote_finder_init(&stacks->identities.files,
			   writer_channel(writer, file_channel_name(FILES_FOR_WRITER)));
	kernel_redactor_init(&stacks->redactor, inspector_namer(stacks->names));

	for (unsigned kind = RAW_STACK_KERNEL; kind <= RAW_STACK_RUNTIME; kind++)
		writer_handle(writer, kind, handle_capture, stacks);
	writer_screen(writer, KIND_BIT(EVENT_mapping), screen_mapping, stacks);
	writer_handle(writer, RAW_RUNTIME_NOTE, handle_note, stacks);
	if (!stacks->leaf_only)
		writer_observe(writer, KIND_BIT(EVENT_mapping), observe_mapping, stacks);
	struct stack_stage stage = {
		.state = stacks,
		.namer = stacks->redacted ? &stacks->redactor.namer : stacks->redactor.inner,
		.provide = stacks_provide,
		.preview = stacks->leaf_only ? NULL : preview_mapping,
		.look_ahead = stacks_look_ahead,
	};
	writer_set_stack_stage(writer, stage);
	return NULL;
}

static void tasks_list_at(struct writer *writer, struct stacks *stacks, uint64_t time)
{
	if (stacks->leaf_only || time <= stacks->tasks_time)
		return;
	stacks->tasks_time = time;
	stacks->tasks_due = tasks_list_all(writer, &stacks->walks.runtimes,
					   walk_pool_own_walker(&stacks->walks.pool)->stack, time);
}

static void stacks_poll(struct writer *writer, void *state)
{
	struct stacks *stacks = state;
	captures_clear(&stacks->captures);
	walks_poll(&stacks->walks, writer_model(writer));
	if (stacks->wants_tasks || writer_time(writer) >= stacks->tasks_due)
		tasks_list_at(writer, stacks, writer_time(writer));
	stacks->wants_tasks = false;
	problems_tell(&stacks->problems, writer);
	identities_sweep(&stacks->identities, writer_model(writer));
}

static void stacks_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct stacks *stacks = state;
	stack_ids_deinit(&stacks->ids);
	code_map_trim(stacks->walks.code);
}

/* The last frames are named now, so that what goes wrong with them still gets into the trace. */
static void stacks_finish(struct writer *writer, void *state, uint64_t time)
{
	struct stacks *stacks = state;
	tasks_list_at(writer, stacks, time);
	runtimes_detach_all(&stacks->walks.runtimes);
	late_names_attach(&stacks->walks.runtimes.remote.late_names, writer_encoder(writer));
	encoder_flush(writer_encoder(writer), time);
	tracer_error_destroy(encoder_sync(writer_encoder(writer)));
	problems_tell(&stacks->problems, writer);
}

static void stacks_deinit(struct writer *writer, void *state)
{
	struct stacks *stacks = state;
	walks_deinit(&stacks->walks);
	inspector_destroy(stacks->rules);
	inspector_destroy(stacks->names);
	captures_deinit(&stacks->captures);
	identities_deinit(&stacks->identities);
	intern_deinit(&stacks->problems.texts);
	kernel_redactor_deinit(&stacks->redactor);
	object_put(stacks->kernel);
	gil_watch_deinit(&stacks->gil);
	stack_ids_deinit(&stacks->ids);
}

static const struct module_ops stacks_module = {
	.name = "stacks",
	.state_size = sizeof(struct stacks),
	.init = stacks_init,
	.poll = stacks_poll,
	.checkpoint = stacks_checkpoint,
	.finish = stacks_finish,
	.deinit = stacks_deinit,
};
REGISTER(modules, stacks_module);

/* A trigger asks in the middle of an event, so the list waits for the poll, before the ring's. */
static void snapshot_request(struct writer *writer)
{
	stacks_of(writer)->wants_tasks = true;
}

static bool snapshot_ready(struct writer *writer)
{
	return true;
}

static const struct ring_feeder tasks_feeder = { snapshot_request, snapshot_ready };
REGISTER(ring_feeders, tasks_feeder);
