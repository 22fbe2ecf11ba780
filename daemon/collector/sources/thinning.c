/* Fetches the sums that threads keep in place of events while a ring is crowded: bpf/thinning.h. */
#include "collector/collector.h"
#include "shared/record.h"
#include "tracer.skel.h"

#define PASS_INTERVAL (200 * MSEC)
#define LAST_PASSES_LIMIT (5 * SEC)
#define ROOM_RETRY MSEC
#define WARNING                                                                                \
	"events come faster than they can be written, so some syscalls and switches are only " \
	"added "                                                                               \
	"up; to keep each one, record less with -e, or raise --buffer"

struct thinning {
	uint64_t next_pass;
	bool warned;
};

static struct tracer_error *thinning_prepare(struct collector *collector, void *state, bool *active)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	const struct recording *recording = collector_recording(collector);
	*active = recording_wants(recording, "syscalls") || recording_wants(recording, "sched");
	bpf_program__set_autoload(bpf->progs.flush_sums, *active);
	return NULL;
}

static bool sums_are_pending(const struct collector *collector)
{
	return __atomic_load_n(&collector_bpf(collector)->bss->sums_pending, __ATOMIC_SEQ_CST);
}

static void sums_fetch(struct collector *collector, struct thinning *thinning)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	if (!__atomic_exchange_n(&bpf->bss->sums_pending, 0, __ATOMIC_SEQ_CST))
		return;
	if (!thinning->warned)
		tracer_error_destroy(message_post(collector_recording(collector)->control_fd,
						  "warning", note_fields(WARNING)));
	thinning->warned = true;
	thinning->next_pass = now_ns() + PASS_INTERVAL;
	struct tracer_error *err = collector_iterate(collector, bpf->progs.flush_sums);
	if (err)
		collector_warn(collector, "the totals of syscalls and switches may be too low: %s",
			       tracer_error_message(err));
	tracer_error_destroy(err);
}

static struct tracer_error *thinning_drain(struct collector *collector, void *state)
{
	struct thinning *thinning = state;
	if (sums_are_pending(collector) && now_ns() >= thinning->next_pass &&
	    collector_can_iterate(collector, collector_bpf(collector)->progs.flush_sums))
		sums_fetch(collector, thinning);
	return NULL;
}

static void thinning_flush(struct collector *collector, void *state)
{
	sums_fetch(collector, state);
}

/* A pass that runs out of room leaves the rest pending. */
static void thinning_stop(struct collector *collector, void *state)
{
	uint64_t start = now_ns();
	for (sums_fetch(collector, state); sums_are_pending(collector);
	     sums_fetch(collector, state)) {
		if (now_ns() - start > LAST_PASSES_LIMIT) {
			collector_lost(collector, "thinned",
				       "the writer stalled: use a faster disk", 1);
			return;
		}
		if (!collector_drain(collector))
			usleep(ROOM_RETRY / USEC);
	}
}

static const struct source_ops thinning_source = {
	.name = "thinning",
	.state_size = sizeof(struct thinning),
	.prepare = thinning_prepare,
	.drain = thinning_drain,
	.flush = thinning_flush,
	.stop = thinning_stop,
};
REGISTER(sources, thinning_source);
