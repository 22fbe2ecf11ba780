/* Unwinds captured stacks, and gives the encoder its namer. */
#include "writer/modules/stacks.h"

#include "shared/sandbox.h"
#include "writer/stacks/captures.h"
#include "writer/stacks/identities.h"
#include "writer/stacks/kernel_redactor.h"
#include "writer/stacks/problems.h"

struct encoded_frame {
	struct unwound_frame frame;
	uint32_t stack;
};

struct stacks {
	/* Two, so that reading a large debug file for the encoder never holds up a walk. */
	struct inspector *rules, *names;
	struct remote_finder rule_files, name_files;
	struct unwinder *unwinder;
	struct captures captures;
	struct identities identities;
	struct problems problems;
	struct object *kernel;
	bool redacted, leaf_only;
	struct kernel_redactor redactor;
	struct map known; /* The ids of this segment's user stacks, by frames_hash(). */
	/* The last user stack, outermost first. The next one mostly starts the same. */
	VEC(struct encoded_frame) last;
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

static bool frames_equal(const struct unwound_frame *a, const struct unwound_frame *b)
{
	return a->key.offset == b->key.offset && a->object == b->object &&
	       a->key.flags == b->key.flags;
}

static uint32_t encode_new(struct stacks *stacks, struct encoder *encoder,
			   const struct unwound_frame *frames, size_t count)
{
	if (!vec_reserve(&stacks->last, count))
		return frames_encode(encoder, 0, frames, count);
	struct encoded_frame *last = stacks->last.items;
	size_t depth = 0, shared = MIN(count, stacks->last.count);
	while (depth < shared && frames_equal(&last[depth].frame, &frames[count - 1 - depth]))
		depth++;
	uint32_t stack = depth ? last[depth - 1].stack : 0;
	for (; depth < count; depth++) {
		stack = frames_encode(encoder, stack, &frames[count - 1 - depth], 1);
		last[depth] = (struct encoded_frame){ frames[count - 1 - depth], stack };
	}
	stacks->last.count = count;
	return stack;
}

/* The encoder keeps a segment's objects, so their addresses stand for them. */
static uint64_t frames_hash(const struct unwound_frame *frames, size_t count)
{
	uint64_t hash = count;
	for (size_t i = 0; i < count; i++) {
		uint64_t object = hash_number((uintptr_t)frames[i].object + frames[i].key.flags);
		hash = hash_number(hash ^ hash_number(object + frames[i].key.offset));
	}
	return hash;
}

/* One look-up for a stack that was seen before; the encoder takes two for each frame. */
static uint32_t encode_user(struct stacks *stacks, struct encoder *encoder,
			    const struct unwound_frame *frames, size_t count)
{
	struct map_entry *entry = map_insert(&stacks->known, frames_hash(frames, count));
	if (entry && entry->value)
		return (uint32_t)entry->value;
	uint32_t stack = encode_new(stacks, encoder, frames, count);
	if (entry)
		entry->value = stack;
	return stack;
}

static uint32_t user_stack(struct stacks *stacks, struct writer *writer, uint32_t pid,
			   const struct stack_snapshot *snapshot)
{
	struct encoder *encoder = writer_encoder(writer);
	const struct process *process = model_process(writer_model(writer), pid);
	if (!process)
		return stack_cut(encoder, CUT_NO_OBJECT);
	if (stacks->leaf_only) {
		struct unwound_frame leaf =
			unwinder_frame(stacks->unwinder, process, snapshot->registers[UNWIND_IP],
				       snapshot->ip_is_return ? FRAME_RETURN : 0);
		return frames_encode(encoder, 0, &leaf, 1);
	}
	size_t count;
	const struct unwound_frame *frames =
		unwinder_walk(stacks->unwinder, process, snapshot, &count);
	return encode_user(stacks, encoder, frames, count);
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
	uint32_t user =
		capture->has_user ? user_stack(stacks, writer, record->pid, &capture->user) : 0;
	return kernel_stack(stacks, encoder, user, capture->kernel, capture->kernel_count,
			    is_sample);
}

const struct stack_snapshot *stacks_snapshot(struct writer *writer, const struct record *record)
{
	const struct capture *capture = captures_find(&stacks_of(writer)->captures, record);
	return capture && capture->has_user ? &capture->user : NULL;
}

uint32_t stacks_of_caller(struct writer *writer, const struct record *record)
{
	const struct stack_snapshot *captured = stacks_snapshot(writer, record);
	if (!captured)
		return 0;
	struct stack_snapshot snapshot = *captured;
	snapshot.ip_is_return = true;
	return user_stack(stacks_of(writer), writer, record->pid, &snapshot);
}

uint32_t stacks_at_return(struct writer *writer, const struct record *record)
{
	const struct stack_snapshot *captured = stacks_snapshot(writer, record);
	if (!captured)
		return 0;
	struct stack_snapshot snapshot = *captured;
	return snapshot_return(&snapshot)
		       ? user_stack(stacks_of(writer), writer, record->pid, &snapshot)
		       : 0;
}

uint32_t stacks_above_frame(struct writer *writer, const struct record *record, uint64_t frame)
{
	const struct stack_snapshot *captured = stacks_snapshot(writer, record);
	if (!captured)
		return 0;
	struct stack_snapshot snapshot = *captured;
	return snapshot_leave_frame(&snapshot, frame)
		       ? user_stack(stacks_of(writer), writer, record->pid, &snapshot)
		       : 0;
}

uint32_t stacks_frame(struct writer *writer, const struct process *process, uint64_t address,
		      uint32_t flags)
{
	struct unwound_frame frame =
		unwinder_frame(stacks_of(writer)->unwinder, process, address, flags);
	return encoder_frame(writer_encoder(writer), frame.object, frame.key);
}

uint32_t stacks_of_returns(struct writer *writer, const struct process *process,
			   const uint64_t *addresses, size_t count, bool cut)
{
	struct encoder *encoder = writer_encoder(writer);
	struct unwinder *unwinder = stacks_of(writer)->unwinder;
	uint32_t stack =
		cut || count >= STACK_DEPTH_LIMIT ? stack_cut(encoder, CUT_DEPTH_LIMIT) : 0;
	for (count = MIN(count, STACK_DEPTH_LIMIT - 1); count--;) {
		struct unwound_frame frame =
			unwinder_frame(unwinder, process, addresses[count], FRAME_RETURN);
		stack = frames_encode(encoder, stack, &frame, 1);
	}
	return stack;
}

uint32_t stacks_of_data(struct writer *writer, const struct process *process, uint64_t address)
{
	struct unwound_frame frame = unwinder_data_frame(process, address);
	return frame.object ? frames_encode(writer_encoder(writer), 0, &frame, 1) : 0;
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
	TRY(unwinder_create(stacks->rules, &stacks->unwinder));
	stacks->identities.inspector = stacks->rules;
	remote_finder_init(&stacks->identities.files,
			   writer_channel(writer, file_channel_name(FILES_FOR_WRITER)));
	kernel_redactor_init(&stacks->redactor, inspector_namer(stacks->names));

	for (unsigned kind = RAW_STACK_KERNEL; kind <= RAW_STACK_MEMORY; kind++)
		writer_handle(writer, kind, handle_capture, stacks);
	writer_screen(writer, KIND_BIT(EVENT_mapping), screen_mapping, stacks);
	writer_provide_stacks(writer, stacks_provide, stacks,
			      stacks->redacted ? &stacks->redactor.namer : stacks->redactor.inner);
	return NULL;
}

static void stacks_poll(struct writer *writer, void *state)
{
	struct stacks *stacks = state;
	captures_clear(&stacks->captures);
	problems_tell(&stacks->problems, writer);
	identities_sweep(&stacks->identities, writer_model(writer));
}

static void stacks_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct stacks *stacks = state;
	stacks->last.count = 0;
	map_deinit(&stacks->known);
	unwinder_trim(stacks->unwinder);
}

/* The last frames are named now, so that what goes wrong with them still gets into the trace. */
static void stacks_finish(struct writer *writer, void *state, uint64_t time)
{
	encoder_flush(writer_encoder(writer), time);
	tracer_error_destroy(encoder_sync(writer_encoder(writer)));
	problems_tell(&((struct stacks *)state)->problems, writer);
}

static void stacks_deinit(struct writer *writer, void *state)
{
	struct stacks *stacks = state;
	unwinder_destroy(stacks->unwinder);
	inspector_destroy(stacks->rules);
	inspector_destroy(stacks->names);
	captures_deinit(&stacks->captures);
	identities_deinit(&stacks->identities);
	intern_deinit(&stacks->problems.texts);
	kernel_redactor_deinit(&stacks->redactor);
	object_put(stacks->kernel);
	vec_deinit(&stacks->last);
	map_deinit(&stacks->known);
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
