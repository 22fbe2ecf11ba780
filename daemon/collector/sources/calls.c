/* --call in the collector: keeps the probes that the writer plans attached. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "collector/probes/hook_trap.h"
#include "collector/probes/probes.h"
#include "tracer.skel.h"
#include "wire/user_ring.h"

#define CHECK_TIMEOUT_MS 30000
#define RING_ROUND_NS (4 * MSEC)

struct calls {
	struct probes *probes;
	int check_channel;
	bool warned_of_late;
	/* With patches: see cli/record/patches.c. gate is 0 without. */
	int gate, ring, trap_file;
	struct hook_trap trap;
};

static struct tracer_error *patches_prepare(struct collector *collector, struct calls *calls)
{
	const struct message *request = &collector_recording(collector)->request;
	if (message_fd(request, "call_gate", 0) < 0)
		return NULL;
	calls->ring = message_fd(request, "call_ring", 0);
	calls->trap_file = message_fd(request, "call_trap", 0);
	/* Only a memfd has seals, so no program's own file can be named here. */
	if (fcntl(calls->ring, F_GET_SEALS) <= F_SEAL_SEAL ||
	    fcntl(calls->trap_file, F_GET_SEALS) <= F_SEAL_SEAL)
		return tracer_error_create(-EBADMSG, "the ring and trap of --call must be sealed");
	calls->gate = message_fd(request, "call_gate", 0);
	collector_hasten(collector, RING_ROUND_NS);
	bpf_program__set_autoload(collector_bpf(collector)->progs.on_call_hello, true);
	return NULL;
}

static struct tracer_error *calls_start(struct collector *collector, void *state)
{
	probes_start(((struct calls *)state)->probes);
	return NULL;
}

static struct tracer_error *calls_prepare(struct collector *collector, void *state, bool *active)
{
	struct calls *calls = state;
	const struct recording *recording = collector_recording(collector);
	if (!(*active = json_array_size(json_object_get(recording->options, "call"))))
		return NULL;
	struct tracer_bpf *bpf = collector_bpf(collector);
	bpf->rodata->call_stacks = recording_flag(recording, "stacks");
	TRY(patches_prepare(collector, calls));
	struct probe_spec spec = {
		.name = "calls",
		.programs = { { bpf->progs.on_call_site, false } },
		.strict = true,
		.gate = calls->gate,
	};
	TRY(collector_channel(collector, "calls-check", &calls->check_channel));
	return probes_create(collector, &spec, &calls->probes);
}

static void calls_observe(struct collector *collector, void *state,
			  const struct tracer_event *event)
{
	probes_observe(((struct calls *)state)->probes, event);
}

/* The writer has now seen every file, and knows whether each pattern matched. */
static struct tracer_error *calls_attached(struct collector *collector, void *state)
{
	struct calls *calls = state;
	TRY(probes_settle(calls->probes));
	if (calls->gate)
		TRY(hook_trap_attach(
			&calls->trap, collector, calls->trap_file,
			bpf_program__fd(collector_bpf(collector)->progs.on_call_hello)));
	TRY(message_post(calls->check_channel, "check", NULL));
	scoped_message answer = { 0 };
	struct pollfd ready = { .fd = calls->check_channel, .events = POLLIN };
	if (TEMP_FAILURE_RETRY(poll(&ready, 1, CHECK_TIMEOUT_MS)) <= 0)
		return tracer_error_create(-ETIMEDOUT, "the writer did not match the functions");
	TRY(message_receive(calls->check_channel, &answer));
	if (!answer.body)
		return tracer_error_create(-EPIPE, "the writer did not match the functions");
	return message_error(&answer);
}

static struct tracer_error *calls_drain(struct collector *collector, void *state)
{
	struct calls *calls = state;
	probes_drain(calls->probes);
	if (calls->warned_of_late || !probes_came_late(calls->probes))
		return NULL;
	calls->warned_of_late = true;
	collector_warn(collector,
		       "a new program or library was probed some milliseconds after it "
		       "appeared, and its calls until then are not counted; "
		       "--call FUNCTION@/its/path probes a file beforehand%s",
		       calls->gate ? ", if --call-method uprobes keeps it unpatched" : "");
	return NULL;
}

static void calls_stop(struct collector *collector, void *state)
{
	const struct calls *calls = state;
	if (calls->gate)
		(void)!pwrite(calls->ring, &(__u32){ 1 }, sizeof(__u32),
			      offsetof(struct user_ring, closed));
}

static void calls_deinit(struct collector *collector, void *state)
{
	struct calls *calls = state;
	if (calls->gate)
		shutdown(calls->gate, SHUT_RDWR);
	probes_destroy(calls->probes);
	hook_trap_deinit(&calls->trap);
}

static const struct source_ops calls_source = {
	.name = "calls",
	.state_size = sizeof(struct calls),
	.prepare = calls_prepare,
	.start = calls_start,
	.observe = calls_observe,
	.attached = calls_attached,
	.drain = calls_drain,
	.stop = calls_stop,
	.deinit = calls_deinit,
};
REGISTER(sources, calls_source);
