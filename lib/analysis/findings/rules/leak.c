/* Memory that still climbs steadily when the recording ends. */
#include "analysis/findings/rule.h"
#include "analysis/memory/footprint.h"
#include "analysis/memory/wrappers.h"
#include "format/heap_weight.h"
#include "text/units.h"

/* Blocks that stay live are better evidence than pages are, so less of it will do. */
#define LEAST_HEAP_NS (2 * SEC)
#define LEAST_HEAP_BYTES MIB
#define LEAST_SAMPLES 8
#define LEAST_RESIDENT_NS (3 * SEC)
#define LEAST_RESIDENT_BYTES (4 * MIB)
/* A collector lets garbage take as much as is live, and a young generation of tens of MiB. */
#define LEAST_MANAGED_BYTES (64 * MIB)

/* Of one process, or of several that have one name and leak alike. */
struct leak {
	const char *comm, *code; /* The diagnosis's, so equal texts are equal pointers. */
	enum rss_part part;	 /* PART_COUNT if unknown. */
	struct climb climb;
	uint32_t pid, processes;
	bool heap_followed;
	bool lags; /* Go's live blocks are as of its last collection. */
};

struct leaks {
	struct footprints footprints;
	struct diagnosis *diagnosis;
	VEC(struct leak) found;
	bool told_of_java;
};

static void leaks_deinit(void *state)
{
	struct leaks *leaks = state;
	footprints_deinit(&leaks->footprints);
	vec_deinit(&leaks->found);
}

/*
 * After an attach, a cache that only replaces its blocks seems to grow, since the frees of the old
 * ones are not seen. So resident memory has to agree.
 */
static struct climb heap_climb(const struct footprints *all, const struct footprint *footprint)
{
	uint64_t least = MAX(LEAST_HEAP_BYTES, LEAST_SAMPLES * MIN(all->heap.interval, GIB));
	struct climb live = series_climb(&footprint->live_bytes, LEAST_HEAP_NS);
	if (live.bytes >= least &&
	    (footprint->from_exec ||
	     series_gain_since(&footprint->private_bytes, live.start_ns) >= live.bytes / 2))
		return live;
	/* Few samples make a ragged line, but the pages then show that it is steady. */
	struct climb pages = series_climb(&footprint->private_bytes, LEAST_HEAP_NS);
	uint64_t gain = series_gain_since(&footprint->live_bytes, pages.start_ns);
	if (!pages.bytes || gain < MAX(least, pages.bytes / 4))
		return (struct climb){ 0 };
	pages.bytes = MIN(gain, pages.bytes);
	return pages;
}

/* The part that took over half of the anonymous growth, or PART_COUNT. */
static enum rss_part growing_part(const struct footprint *footprint)
{
	const struct breakdowns *ends = footprint_breakdowns(footprint);
	int64_t gains[PART_FILES] = { 0 }, total = 0;
	for (enum rss_part part = 0; part < PART_FILES; part++) {
		int64_t gain = (int64_t)(ends->last.bytes[part] - ends->first.bytes[part]);
		gains[MAX(part, PART_MALLOC)] += gain;
		total += MAX(gain, 0);
	}
	for (enum rss_part part = 0; part < PART_FILES && footprint_is_surveyed(footprint); part++)
		if (gains[part] > total / 2)
			return part;
	return PART_COUNT;
}

static bool pages_leak(const struct footprints *all, const struct footprint *footprint,
		       const struct leak *leak)
{
	/* A job that builds something up and then ends has not leaked. */
	if (footprint->finished || leak->climb.bytes < LEAST_RESIDENT_BYTES)
		return false;
	/* The blocks do not climb, so this is fragmentation. */
	if (footprint->heap_followed && !footprint->heap_flags &&
	    (leak->part == PART_MALLOC || leak->part == PART_COUNT))
		return false;
	if (!footprint_is_managed(all, footprint))
		return true;
	/* Java goes through all of the heap that it may have, however little of it is live. */
	bool may_be_java = (footprint->flags & RESIDENT_JAVA) || !footprint->flags;
	if (may_be_java && leak->part != PART_MALLOC && leak->part != PART_STACKS)
		return false;
	return leak->climb.bytes >= MAX(LEAST_MANAGED_BYTES, leak->climb.base);
}

static struct tracer_error *leak_add(struct leaks *leaks, const struct leak *leak)
{
	vec_for_each(&leaks->found, other) {
		if (other->comm != leak->comm || other->code != leak->code ||
		    other->part != leak->part)
			continue;
		other->climb.start_ns = MIN(other->climb.start_ns, leak->climb.start_ns);
		other->climb.end_ns = MAX(other->climb.end_ns, leak->climb.end_ns);
		other->climb.bytes += leak->climb.bytes;
		other->processes++;
		return NULL;
	}
	return vec_push(&leaks->found, *leak) ? NULL : tracer_error_nomem();
}

/* Its pages say nothing of a leak, whether they climb or not. */
static struct tracer_error *java_heap_tell(struct leaks *leaks, const struct footprint *footprint)
{
	if (!(footprint->flags & RESIDENT_JAVA) || footprint->finished || leaks->told_of_java)
		return NULL;
	leaks->told_of_java = true;
	return finding_add(leaks->diagnosis, &(struct finding){ "leak", "", .is_note = true },
			   "Java's heap is not checked for leaks; compare two runs of `jcmd %u "
			   "GC.class_histogram`",
			   footprint->pid);
}

static struct tracer_error *process_judge(void *arg, const struct footprints *all,
					  const struct footprint *footprint)
{
	struct leaks *leaks = arg;
	TRY(java_heap_tell(leaks, footprint));
	struct leak leak = { .part = PART_MALLOC_LIVE, .climb = heap_climb(all, footprint) };
	const struct heap_site *site =
		leak.climb.bytes ? footprint_growing_site(all, footprint) : NULL;
	uint32_t stack = site ? site->stack : 0;
	leak.lags = site && (all->heap.flags & HEAP_FROM_GO);
	if (!site) {
		leak.part = growing_part(footprint);
		leak.climb = series_climb(&footprint->private_bytes, LEAST_RESIDENT_NS);
		if (!pages_leak(all, footprint, &leak))
			return NULL;
		stack = footprint_toucher(all, footprint, PART_COUNT, leak.climb.start_ns);
	}
	struct diagnosis *diagnosis = leaks->diagnosis;
	if (stack)
		leak.code = diagnosis_code(diagnosis,
					   code_of_allocation(diagnosis->reader, stack).stack);
	leak.comm = diagnosis_printf(diagnosis, "%s", footprint->comm);
	leak.pid = footprint->pid;
	leak.processes = 1;
	leak.heap_followed = footprint->heap_followed;
	return leak_add(leaks, &leak);
}

static struct tracer_error *leaks_event(struct diagnosis *diagnosis, void *state, void *thread,
					const struct tracer_event *event)
{
	struct leaks *leaks = state;
	leaks->diagnosis = diagnosis;
	leaks->footprints.heap.reader = diagnosis->reader;
	leaks->footprints.on_end = process_judge;
	leaks->footprints.arg = leaks;
	return event->time <= diagnosis->to_ns ? footprints_event(&leaks->footprints, event) : NULL;
}

static struct tracer_error *leak_tell(struct diagnosis *diagnosis, const struct leak *leak)
{
	const struct climb *climb = &leak->climb;
	bool by_blocks = leak->part == PART_MALLOC_LIVE;
	struct finding finding = {
		.kind = "leak",
		.evidence = by_blocks ? "report heap" : "report rss",
		.impact_bytes = climb->bytes,
		.pid = leak->processes == 1 ? leak->pid : 0,
		.start_ns = climb->start_ns,
		.end_ns = climb->end_ns,
	};
	uint64_t span = MAX(climb->end_ns - climb->start_ns, 1);
	const char *who =
		finding.pid ? diagnosis_printf(diagnosis, "%s (pid %u)", leak->comm, leak->pid)
			    : diagnosis_printf(diagnosis, "%u %s processes", leak->processes,
					       leak->comm);
	const char *growth = diagnosis_printf(
		diagnosis, "grew steadily by %s%s in %s (%s/s) and had not levelled off",
		leak->lags ? "at least " : "", human_size(climb->bytes).text,
		human_duration(span).text,
		human_size(rounded((double)climb->bytes * SEC / (double)span)).text);
	if (by_blocks)
		return finding_add(diagnosis, &finding,
				   "the live heap of %s %s; what grows most is allocated by %s",
				   who, growth, leak->code ?: "unknown code");
	const char *where =
		leak->part == PART_COUNT || leak->part == PART_OTHER
			? ""
			: diagnosis_printf(diagnosis, ", mostly in %s", rss_part_names[leak->part]);
	const char *code =
		leak->code
			? diagnosis_printf(diagnosis, "; most new pages were first touched by %s",
					   leak->code)
			: "";
	bool heap_tells = leak->part == PART_MALLOC && !leak->heap_followed;
	return finding_add(
		diagnosis, &finding, "the memory of %s %s%s%s%s", who, growth, where, code,
		heap_tells ? "; `record -e heap` tells whether the blocks are live" : "");
}

static struct tracer_error *leaks_finish(struct diagnosis *diagnosis, void *state)
{
	struct leaks *leaks = state;
	TRY(footprints_finish(&leaks->footprints));
	vec_for_each(&leaks->found, leak)
		TRY(leak_tell(diagnosis, leak));
	return NULL;
}

static const struct rule leak_rule = {
	.needs = KIND_BIT(EVENT_resident),
	.state_size = sizeof(struct leaks),
	.kinds = FOOTPRINT_KINDS,
	.unfiltered = true,
	.event = leaks_event,
	.finish = leaks_finish,
	.deinit = leaks_deinit,
};
REGISTER(rules, leak_rule);
