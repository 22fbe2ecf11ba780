/* Static probes in the collector: keeps those that the writer plans attached. */
#include "collector/probes/probes.h"
#include "tracer.skel.h"
#include "wire/usdt_records.h"

struct usdt_source {
	struct probes *probes;
	bool warned_of_late;
};

static struct tracer_error *usdt_prepare(struct collector *collector, void *state, bool *active)
{
	recording_for_each_source(collector_recording(collector), source)
		*active |= !strcmp(source->name, "usdt");
	struct probe_spec spec = {
		.name = USDT_CHANNEL,
		.programs = { { collector_bpf(collector)->progs.on_usdt } },
		.strict = true,
	};
	return *active ? probes_create(collector, &spec, &((struct usdt_source *)state)->probes)
		       : NULL;
}

static struct tracer_error *usdt_start(struct collector *collector, void *state)
{
	probes_start(((struct usdt_source *)state)->probes);
	return NULL;
}

static void usdt_observe(struct collector *collector, void *state, const struct tracer_event *event)
{
	probes_observe(((struct usdt_source *)state)->probes, event);
}

static struct tracer_error *usdt_attached(struct collector *collector, void *state)
{
	struct usdt_source *usdt = state;
	const struct recording *recording = collector_recording(collector);
	TRY(probes_settle(usdt->probes));
	if (!probes_exist(usdt->probes) && !recording_flag(recording, "from_exec"))
		collector_warn(collector,
			       "no static probe matches so far: `tracectl events -p PID` "
			       "lists a process's");
	return NULL;
}

static struct tracer_error *usdt_drain(struct collector *collector, void *state)
{
	struct usdt_source *usdt = state;
	probes_drain(usdt->probes);
	if (usdt->warned_of_late || !probes_came_late(usdt->probes))
		return NULL;
	usdt->warned_of_late = true;
	collector_warn(collector,
		       "a new program or library got its static probes some milliseconds "
		       "after it appeared, and its hits until then are not counted");
	return NULL;
}

static void usdt_deinit(struct collector *collector, void *state)
{
	probes_destroy(((struct usdt_source *)state)->probes);
}

static const struct source_ops usdt_source = {
	.name = "usdt",
	.state_size = sizeof(struct usdt_source),
	.prepare = usdt_prepare,
	.start = usdt_start,
	.observe = usdt_observe,
	.attached = usdt_attached,
	.drain = usdt_drain,
	.deinit = usdt_deinit,
};
REGISTER(sources, usdt_source);
