/* What libtracer-preload asks of a recording, and the limit on its samples. */
#include "wire/control_call.h"
#include "wire/heap_records.h"
#include "writer/modules/heap/heap.h"
#include "writer/modules/insn/hello.h"

struct control {
	uint64_t samples_left;
	bool stopped;
};

static void control_stop(struct writer *writer, struct control *control, const char *reason)
{
	if (!control->stopped)
		writer_request_stop(writer, reason);
	control->stopped = true;
}

static void on_call(struct writer *writer, void *state, const struct record *record)
{
	const struct control_record *call = (const void *)record;
	if (call->op == CONTROL_START || call->op == CONTROL_STOP) {
		struct tracer_event event;
		event_begin(&event, record, EVENT_region);
		event.region.recording = call->op == CONTROL_START;
		writer_emit(writer, &event);
	} else if (call->op == CONTROL_HELLO) {
		insn_hello(writer, record, call->argument);
	} else if (call->op == CONTROL_HEAP_HELLO) {
		heap_hello(writer, record, (uint32_t)call->argument);
	} else if (call->op == CONTROL_FINISH && call->argument &&
		   call->argument == recording_number(writer_recording(writer), "client_pid")) {
		control_stop(writer, state, "the program is exiting");
	}
}

static bool on_sample(struct writer *writer, void *state, struct tracer_event *event)
{
	struct control *control = state;
	if (!control->samples_left)
		return false;
	if (!--control->samples_left)
		control_stop(writer, control, "--max-samples was reached");
	return true;
}

static struct tracer_error *control_init(struct writer *writer, void *state, bool *active)
{
	struct control *control = state;
	*active = true;
	writer_handle(writer, RAW_CONTROL, on_call, state);
	control->samples_left = recording_number(writer_recording(writer), "max_samples");
	if (control->samples_left)
		writer_observe(writer, KIND_BIT(EVENT_sample), on_sample, state);
	return NULL;
}

static const struct module_ops control_module = {
	.name = "control",
	.state_size = sizeof(struct control),
	.init = control_init,
};
REGISTER(modules, control_module);
