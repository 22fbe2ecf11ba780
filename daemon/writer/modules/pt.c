/* Stores the code that Intel PT refers to, and restates in each segment what decoding needs. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/intern.h"
#include "shared/pt_options.h"
#include "symbols/inspector.h"
#include "writer/modules/stacks.h"
#include "writer/services/attachments.h"
#include "writer/sinks/ring.h"

struct stored_object {
	uint64_t key;	  /* Of its attachment; 0 if it has none. */
	uint64_t segment; /* The last one that has its pt_object. */
};

struct pt_module {
	int channel;
	uint64_t snapshots_pending;
	uint64_t segment;
	struct intern identities;
	VEC(struct stored_object) objects; /* By the id of the identity. */
	struct object *kernel;		   /* NULL unless it is traced. */
	struct buf kernel_code;
	/* The last events of their kinds; kind is 0 before the first. */
	struct tracer_event config, clock;
	VEC(struct tracer_event) switches; /* By CPU. */
	struct buf filter;
};

static const struct module_ops pt_module;

static bool code_get(struct pt_module *pt, struct writer *writer, const struct object *object,
		     struct bytes *ret)
{
	if (!inspector_code(stacks_inspector(writer), object, ret))
		return false;
	if (object != pt->kernel || !ret->size)
		return true;
	/* kallsyms gives a count of no ranges, in one byte, and then the symbols. */
	buf_put(&pt->kernel_code, ret->data + 1, ret->size - 1);
	*ret = buf_bytes(&pt->kernel_code);
	return !pt->kernel_code.failed;
}

/* A file that cannot be read has been reported by the inspector. */
static uint64_t code_store(struct pt_module *pt, struct writer *writer, const struct object *object,
			   uint32_t id)
{
	struct bytes code;
	if (!code_get(pt, writer, object, &code))
		return 0;
	uint64_t key = hash_number((uint64_t)EVENT_pt_object << 32 | id);
	attachment_add(writer, key, code);
	if (object == pt->kernel)
		buf_deinit(&pt->kernel_code);
	return key;
}

static void object_announce(struct pt_module *pt, struct writer *writer,
			    const struct object *object, uint64_t time)
{
	scoped(buf_deinit) struct buf heap = { 0 };
	struct tracer_event event = { .time = time, .kind = EVENT_pt_object, .cpu = TRACER_NO_CPU };
	event.pt_object = (struct event_pt_object){
		.device = object->device,
		.inode = object->inode,
		.generation = object->generation,
		.path = field_append(&heap, bytes_of_string(object->path)),
	};
	event.pt_object.build_id = field_append(&heap, object_build_id(object));
	/* The fields and the bytes behind them are the object's identity. */
	buf_put(&heap, &event.pt_object, sizeof(event.pt_object));
	uint32_t id = heap.failed ? 0 : intern_add(&pt->identities, heap.data, heap.size);
	bool is_new = id > pt->objects.count;
	if (!id || !vec_ensure(&pt->objects, id)) {
		writer_fail(writer, tracer_error_nomem());
		return;
	}
	struct stored_object *stored = &pt->objects.items[id - 1];
	if (is_new || (stored->key && !attachment_renew(writer, stored->key)))
		stored->key = code_store(pt, writer, object, id);
	if (!stored->key || (!is_new && stored->segment == pt->segment))
		return;
	stored->segment = pt->segment;
	event.pt_object.key = stored->key;
	event.heap = heap.data;
	encoder_add(writer_encoder(writer), &event);
}

static void mapping_announce(struct pt_module *pt, struct writer *writer,
			     const struct mapping *mapping, uint64_t time)
{
	if (mapping && mapping->prot & PROT_EXEC && path_has_file(mapping->object->path) &&
	    pt_traces(writer_recording(writer), "user"))
		object_announce(pt, writer, mapping->object, time);
}

static bool pt_observe(struct writer *writer, void *state, struct tracer_event *event)
{
	struct pt_module *pt = state;
	if (event->kind == EVENT_mapping && event->task) {
		mapping_announce(pt, writer,
				 process_mapping(event->task->process, event->mapping.start),
				 event->time);
	} else if (event->kind == EVENT_pt_clock) {
		pt->clock = *event;
	} else if (event->kind == EVENT_pt_config) {
		pt->config = *event;
		pt->config.pt_config.filter =
			field_append(&pt->filter, event_bytes(event, event->pt_config.filter));
		pt->config.heap = pt->filter.data;
	} else if (event->kind == EVENT_pt_switch && vec_ensure(&pt->switches, event->cpu + 1)) {
		pt->switches.items[event->cpu] = *event;
	}
	return true;
}

/* A thread's last switch can follow its exit, and must not bring it back into the model. */
static bool pt_screen_switch(struct writer *writer, void *state, struct tracer_event *event)
{
	if (event->pt_switch.out && !model_task(writer_model(writer), event->tid))
		event->pid = event->tid = 0;
	return true;
}

static void restate(struct writer *writer, struct tracer_event event, uint64_t time)
{
	event.time = time;
	event.flags = EVENT_CHECKPOINT;
	if (event.kind)
		encoder_add(writer_encoder(writer), &event);
}

static void pt_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct pt_module *pt = state;
	struct model *model = writer_model(writer);
	pt->segment++;
	restate(writer, pt->config, time);
	restate(writer, pt->clock, time);
	vec_for_each(&pt->switches, last)
		if (!last->pt_switch.out && model_task(model, last->tid))
			restate(writer, *last, time);
	if (pt->kernel)
		object_announce(pt, writer, pt->kernel, time);
	map_for_each(&model->processes, process)
		for (const struct mapping *mapping = process_next_mapping(process->pointer, 0);
		     mapping; mapping = process_next_mapping(process->pointer, mapping->end))
			mapping_announce(pt, writer, mapping, time);
}

static struct tracer_error *kernel_code_receive(struct pt_module *pt)
{
	scoped_message message = { 0 };
	TRY(message_receive(pt->channel, &message));
	pt->kernel = object_create(bytes_of_string(KERNEL_OBJECT), bytes_of_string(""));
	int fd = message_fd(&message, "code", 0);
	off_t size = lseek(fd, 0, SEEK_END);
	if (size < 0 || !pt->kernel || !buf_reserve(&pt->kernel_code, (size_t)size) ||
	    pread(fd, pt->kernel_code.data, (size_t)size, 0) != size)
		return tracer_error_create(errno, "receive the kernel's code");
	pt->kernel_code.size = (size_t)size;
	return NULL;
}

static struct tracer_error *pt_init(struct writer *writer, void *state, bool *active)
{
	struct pt_module *pt = state;
	pt->channel = writer_channel(writer, PT_CHANNEL);
	if (!(*active = pt->channel >= 0))
		return NULL;
	writer_screen(writer, KIND_BIT(EVENT_pt_switch), pt_screen_switch, pt);
	writer_observe(writer,
		       KIND_BIT(EVENT_mapping) | KIND_BIT(EVENT_pt_config) |
			       KIND_BIT(EVENT_pt_clock) | KIND_BIT(EVENT_pt_switch),
		       pt_observe, pt);
	if (pt_traces(writer_recording(writer), "kernel"))
		TRY(kernel_code_receive(pt));
	fcntl(pt->channel, F_SETFL, O_NONBLOCK);
	return NULL;
}

static void pt_poll(struct writer *writer, void *state)
{
	for (struct pt_module *pt = state; pt->snapshots_pending; pt->snapshots_pending--) {
		scoped_message answer = { 0 };
		tracer_error_destroy(message_receive(pt->channel, &answer));
		if (!answer.body)
			return;
	}
}

static void pt_deinit(struct writer *writer, void *state)
{
	struct pt_module *pt = state;
	intern_deinit(&pt->identities);
	vec_deinit(&pt->objects);
	object_put(pt->kernel);
	buf_deinit(&pt->kernel_code);
	vec_deinit(&pt->switches);
	buf_deinit(&pt->filter);
}

static const struct module_ops pt_module = {
	.name = "pt",
	.state_size = sizeof(struct pt_module),
	.init = pt_init,
	.poll = pt_poll,
	.checkpoint = pt_checkpoint,
	.deinit = pt_deinit,
};
REGISTER(modules, pt_module);

static void snapshot_request(struct writer *writer)
{
	struct pt_module *pt = writer_module(writer, &pt_module);
	if (!pt)
		return;
	struct tracer_error *err = message_post(pt->channel, "snapshot", NULL);
	pt->snapshots_pending += !err;
	tracer_error_destroy(err);
}

static bool snapshot_ready(struct writer *writer)
{
	struct pt_module *pt = writer_module(writer, &pt_module);
	return !pt || !pt->snapshots_pending;
}

static const struct ring_feeder pt_feeder = { snapshot_request, snapshot_ready };
REGISTER(ring_feeders, pt_feeder);
