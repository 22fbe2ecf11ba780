/* --watch: a hardware breakpoint on each CPU for every word. */
#include <linux/hw_breakpoint.h>

#include "collector.h"
#include "memory/watches.h"
#include "tracer.skel.h"

static struct tracer_error *watch_prepare(struct collector *collector, void *state, bool *active)
{
	struct watches *watches = state;
	TRY(watches_parse(collector_recording(collector), watches));
	*active = watches->count > 0;
	bpf_program__set_autoload(collector_bpf(collector)->progs.take_watch_hit, *active);
	return NULL;
}

static struct tracer_error *watch_start(struct collector *collector, void *state)
{
	const struct watches *watches = state;
	for (const struct watch *watch = watches->all; watch < watches->all + watches->count;
	     watch++) {
		const struct perf_group_spec spec = {
			.name = "watch",
			.attr = {
				.type = PERF_TYPE_BREAKPOINT,
				.bp_type = HW_BREAKPOINT_W,
				.bp_addr = watch->addr,
				.bp_len = watch->size,
				.sample_period = 1,
			},
			.program_fd = bpf_program__fd(collector_bpf(collector)->progs.take_watch_hit),
			.cookie = watch->size << WATCH_SIZE_SHIFT | watch->addr,
		};
		struct tracer_error *err = collector_open_perf(collector, &spec);
		if (err && tracer_error_errno(err) == ENOSPC) {
			tracer_error_destroy(err);
			return tracer_error_create(
				-ENOSPC,
				"no debug register is free for --watch %s; end another "
				"recording or debugger that uses them",
				watch->name);
		}
		TRY(err);
	}
	return NULL;
}

static const struct source_ops watch_source = {
	.name = "watch",
	.state_size = sizeof(struct watches),
	.prepare = watch_prepare,
	.start = watch_start,
};
REGISTER(sources, watch_source);
