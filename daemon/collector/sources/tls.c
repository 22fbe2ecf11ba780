/* --tls in the collector: keeps the probes that the writer plans attached. */
#include "collector/probes/probes.h"
#include "tracer.skel.h"
#include "wire/tls_probes.h"

#define CALL_LIMIT 32768 /* Each idle connection of a Go program is inside one. */

struct tls_source {
	struct probes *probes;
	bool warned_of_late;
};

static struct tracer_error *tls_prepare(struct collector *collector, void *state, bool *active)
{
	const struct recording *recording = collector_recording(collector);
	if (!(*active = recording_flag(recording, "tls") && recording_wants(recording, "requests")))
		return NULL;
	struct tracer_bpf *bpf = collector_bpf(collector);
	bpf->rodata->tls_wanted = true;
	bpf_map__set_max_entries(bpf->maps.tls_calls, CALL_LIMIT);
	struct probe_spec spec = { TLS_CHANNEL, { { bpf->progs.on_tls_site } } };
	return probes_create(collector, &spec, &((struct tls_source *)state)->probes);
}

static struct tracer_error *tls_start(struct collector *collector, void *state)
{
	probes_start(((struct tls_source *)state)->probes);
	return NULL;
}

static void tls_observe(struct collector *collector, void *state, const struct tracer_event *event)
{
	probes_observe(((struct tls_source *)state)->probes, event);
}

static struct tracer_error *tls_attached(struct collector *collector, void *state)
{
	return probes_settle(((struct tls_source *)state)->probes);
}

static struct tracer_error *tls_drain(struct collector *collector, void *state)
{
	struct tls_source *tls = state;
	probes_drain(tls->probes);
	if (tls->warned_of_late || !probes_came_late(tls->probes))
		return NULL;
	tls->warned_of_late = true;
	collector_warn(collector, "a TLS library was probed some milliseconds after it was loaded, "
				  "and its requests until then are not counted");
	return NULL;
}

static void tls_stop(struct collector *collector, void *state)
{
	if (!probes_exist(((struct tls_source *)state)->probes))
		collector_warn(collector, "--tls found neither OpenSSL nor Go's crypto/tls");
}

static void tls_deinit(struct collector *collector, void *state)
{
	probes_destroy(((struct tls_source *)state)->probes);
}

static const struct source_ops tls_source = {
	.name = "tls",
	.state_size = sizeof(struct tls_source),
	.prepare = tls_prepare,
	.start = tls_start,
	.observe = tls_observe,
	.attached = tls_attached,
	.drain = tls_drain,
	.stop = tls_stop,
	.deinit = tls_deinit,
};
REGISTER(sources, tls_source);
