/* Context switches, wake-ups, and the stacks of waits. */
#include "collector/sources/sched.h"

#include "base/parse.h"
#include "collector/collector.h"
#include "tracer.skel.h"

#define THRESHOLD_MIN 256
#define THRESHOLD_MAX (60 * SEC)
#define BUDGET_MAX (10 * MSEC)
#define SLEEPERS_INTERVAL (500 * MSEC)
/* A shorter wait will probably end, and is then described more cheaply. */
#define SLEEPERS_AGE (250 * MSEC)
#define LAST_PASSES_LIMIT (2 * SEC)
/* At the end, for a lock on a target's memory. One that lasts is the hang itself. */
#define LAST_PATIENCE (500 * MSEC)
#define LOCK_RETRY (5 * MSEC)

struct sched {
	uint64_t next_pass;	  /* When to look for sleepers; 0 before the attach. */
	uint64_t missed_switches; /* Counted so far. */
};

bool sched_takes_wait_stacks(const struct recording *recording)
{
	return recording_wants(recording, "sched") &&
	       !recording_flag(recording, "no_wait_stacks") &&
	       !recording_flag(recording, "no_stacks");
}

static struct tracer_error *switch_hooks_choose(struct collector *collector)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	const char *drop = getenv("TRACER_DROP_HOOKS");
	uint64_t one_in = 0;
	struct tracer_error *err = drop ? parse_number(drop, &one_in) : NULL;
	if (err)
		return tracer_error_wrap(err, "TRACER_DROP_HOOKS");
	bpf->rodata->hooks_drop_one_in = (uint32_t)one_in;
	bool second_sight = collector_has_tracepoint(collector, "sched_exit_tp");
	bpf_program__set_autoload(second_sight ? bpf->progs.on_switched : bpf->progs.on_switch_tick,
				  true);
	bpf_program__set_autoload(bpf->progs.on_exiting_switch, false);
	return NULL;
}

/* Whoever lowers -F wants a cheap recording, and a wait's stacks cost as much as a sample's. */
static uint64_t wait_budget(const struct recording *recording, uint64_t threshold)
{
	if (json_object_get(recording->options, "wait_threshold"))
		return threshold;
	return MAX(threshold, MIN(SEC / recording_number(recording, "frequency"), BUDGET_MAX));
}

static struct tracer_error *sched_prepare(struct collector *collector, void *state, bool *active)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	const struct recording *recording = collector_recording(collector);
	if (!(*active = recording_wants(recording, "sched")))
		return NULL;
	TRY(switch_hooks_choose(collector));
	if (!sched_takes_wait_stacks(recording))
		return NULL;

	uint64_t threshold = recording_number(recording, "wait_threshold");
	bpf->rodata->wait_threshold_ns = MIN(MAX(threshold, THRESHOLD_MIN), THRESHOLD_MAX);
	bpf->rodata->wait_budget_ns = wait_budget(recording, bpf->rodata->wait_threshold_ns);
	bpf_program__set_autoload(bpf->progs.describe_sleepers, true);
	return NULL;
}

/* Each sleeper is described once a wait. A pass that runs out of room goes on in the next round. */
static void sleepers_describe(struct collector *collector, struct sched *sched, uint64_t age,
			      bool patient)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	if (!bpf->rodata->wait_threshold_ns)
		return;
	bpf->bss->sleepers_patient = patient;
	bpf->bss->sleepers_postponed = false;
	bpf->bss->sleepers_blocked_before = now_ns() - age;
	bpf->bss->sleepers_bytes_left = (int64_t)collector_buffer_size(collector) / 2;
	struct tracer_error *err = (age ? collector_iterate_known : collector_iterate)(
		collector, bpf->progs.describe_sleepers);
	if (err)
		collector_warn(collector, "threads that stay asleep get no stacks: %s",
			       tracer_error_message(err));
	sched->next_pass =
		err ? UINT64_MAX
		    : now_ns() + (bpf->bss->sleepers_bytes_left > 0 ? SLEEPERS_INTERVAL : 0);
	tracer_error_destroy(err);
}

static struct tracer_error *sched_attached(struct collector *collector, void *state)
{
	((struct sched *)state)->next_pass = now_ns();
	return NULL;
}

static struct tracer_error *sched_drain(struct collector *collector, void *state)
{
	struct sched *sched = state;
	uint64_t missed = collector_bpf(collector)->bss->missed_switches;
	if (missed > sched->missed_switches)
		collector_lost(collector, "switch",
			       "the kernel skipped a hook; its own accounts gave their times",
			       missed - sched->missed_switches);
	sched->missed_switches = missed;
	if (sched->next_pass && now_ns() >= sched->next_pass &&
	    collector_can_iterate(collector, collector_bpf(collector)->progs.describe_sleepers))
		sleepers_describe(collector, sched, SLEEPERS_AGE,
				  !collector_bpf(collector)->bss->sleepers_postponed);
	return NULL;
}

/* A pass may fill half of a ring, so what the last one wrote is drained first. True if unfinished.
 */
static bool sleepers_describe_now(struct collector *collector, struct sched *sched, bool patient)
{
	if (!collector_bpf(collector)->rodata->wait_threshold_ns)
		return false;
	sched->next_pass = UINT64_MAX;
	bool emptied = collector_drain(collector);
	sleepers_describe(collector, sched, 0, patient);
	return emptied && sched->next_pass <= now_ns();
}

static void sched_flush(struct collector *collector, void *state)
{
	sleepers_describe_now(collector, state, false);
}

static void sched_stop(struct collector *collector, void *state)
{
	uint64_t start = now_ns();
	for (bool more = true; more && now_ns() - start < LAST_PASSES_LIMIT;) {
		bool patient = now_ns() - start < LAST_PATIENCE;
		more = sleepers_describe_now(collector, state, patient);
		if (collector_bpf(collector)->bss->sleepers_postponed) {
			usleep(LOCK_RETRY / USEC);
			more = true;
		}
	}
	((struct sched *)state)->next_pass = UINT64_MAX;
}

static const struct source_ops sched_source = {
	.name = "sched",
	.state_size = sizeof(struct sched),
	.prepare = sched_prepare,
	.attached = sched_attached,
	.drain = sched_drain,
	.flush = sched_flush,
	.stop = sched_stop,
};
REGISTER(sources, sched_source);
