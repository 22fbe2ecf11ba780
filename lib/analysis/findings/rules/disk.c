/* Waits for a disk, by program and operation, with the file that had the most. */
#include "analysis/outside/tally.h"
#include "text/units.h"

#define NEARLY_ALL_PERCENT 90

static const struct tally_spec spec = { DISK_REASONS, BY_PROGRAM | BY_REASON, BY_SUBJECT };

static const char *const operations[REASON_COUNT] = {
	[REASON_DISK_READ] = "to read",
	[REASON_DISK_WRITE] = "to write",
	[REASON_DISK_SYNC] = "to sync",
	[REASON_PAGE_FAULT] = "in page faults on",
	[REASON_DISK_OTHER] = "to open, examine or change",
};

static struct tracer_error *disk_event(struct diagnosis *diagnosis, void *state, void *thread,
				       const struct tracer_event *event)
{
	return tally_event(state, &spec, diagnosis->reader, event);
}

static struct tracer_error *disk_wait(struct diagnosis *diagnosis, void *state, void *thread,
				      const struct wait_span *span)
{
	return tally_wait(state, &spec, diagnosis->reader, span);
}

static const char *files_phrase(struct diagnosis *diagnosis, const struct total *whole,
				const struct total *file)
{
	if (!file->holdup.subject)
		return "files";
	const char *name = reader_string(diagnosis->reader, file->holdup.subject);
	double share = percent_of(file->cost.total_ns, whole->cost.total_ns);
	if (share >= NEARLY_ALL_PERCENT)
		return name;
	return diagnosis_printf(diagnosis, "%s (%.0f%%) and %s more", name, share,
				human_count(whole->part_count - 1).text);
}

static struct tracer_error *disk_finish(struct diagnosis *diagnosis, void *state)
{
	const struct tally *tally = state;
	tally_for_each_whole(tally, whole) {
		const struct total *file = tally_largest_part(tally, whole);
		struct finding finding = finding_of_total("disk", whole);
		TRY(finding_add(diagnosis, &finding, "%s waited %s for the disk %s %s%s",
				total_who(diagnosis, whole), cost_time(diagnosis, &whole->cost),
				operations[whole->holdup.reason],
				files_phrase(diagnosis, whole, file),
				total_where(diagnosis, file)));
	}
	return NULL;
}

static const struct rule disk_rule = {
	.needs = KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_wait),
	.state_size = sizeof(struct tally),
	.kinds = KIND_BIT(EVENT_container),
	.unfiltered = true,
	.event = disk_event,
	.wait = disk_wait,
	.finish = disk_finish,
	.deinit = tally_deinit,
};
REGISTER(rules, disk_rule);
