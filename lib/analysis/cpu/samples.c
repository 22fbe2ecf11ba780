#include "analysis/cpu/samples.h"

#include "query/walk.h"
#include "text/safe.h"

struct sample_sets {
	enum sample_grouping grouping;
	struct map indexes; /* In sets, plus 1, by event. */
	VEC(struct sample_set) sets;
};

static void sample_sets_deinit(struct sample_sets *all)
{
	vec_for_each(&all->sets, set)
		sample_set_deinit(set);
	vec_deinit(&all->sets);
	map_deinit(&all->indexes);
}

void sample_set_deinit(struct sample_set *set)
{
	map_deinit(&set->counts);
	map_deinit(&set->weights);
}

bool sample_set_add(struct sample_set *set, uint64_t key, uint64_t count, uint64_t weight)
{
	struct map_entry *counted = map_insert(&set->counts, key);
	struct map_entry *weighed = map_insert(&set->weights, key);
	if (!counted || !weighed)
		return false;
	counted->value += count;
	weighed->value += weight;
	set->count += count;
	set->weight += weight;
	return true;
}

/* perf's names carry modifiers, as in cycles:u. */
static bool event_is(const char *name, const char *base)
{
	size_t size = strlen(base);
	return !strncmp(name, base, size) && (!name[size] || name[size] == ':');
}

bool sample_event_is_clock(const char *name)
{
	return event_is(name, "cpu-clock") || event_is(name, "task-clock");
}

bool sample_event_is_cpu(const char *name)
{
	return sample_event_is_clock(name) || event_is(name, "cpu") || event_is(name, "cycles") ||
	       event_is(name, "cpu-cycles");
}

static struct tracer_error *sample_add(void *arg, const struct tracer_event *event)
{
	struct sample_sets *all = arg;
	if (all->grouping == SAMPLES_BY_TASK && !event->task)
		return NULL;
	struct map_entry *index = map_insert(&all->indexes, event->sample.event);
	if (!index || (!index->value && !vec_ensure(&all->sets, all->sets.count + 1)))
		return tracer_error_nomem();
	index->value = index->value ?: all->sets.count;

	struct sample_set *set = &all->sets.items[index->value - 1];
	uint64_t key = all->grouping == SAMPLES_BY_TASK ? event->task->index : event->sample.stack;
	if (!sample_set_add(set, key, 1, sample_weight(event)))
		return tracer_error_nomem();
	set->first_weight = set->first_weight ?: sample_weight(event);
	set->weights_differ |= sample_weight(event) != set->first_weight;
	set->event = (uint32_t)event->sample.event;
	set->period += event->sample.period;
	return NULL;
}

static int event_rank(const char *name, const char *wanted)
{
	if (!wanted)
		return 1 + sample_event_is_cpu(name);
	if (!strcmp(name, wanted))
		return 2;
	return event_is(name, wanted) || (!strcmp(wanted, "cpu") && sample_event_is_cpu(name));
}

static struct tracer_error *no_such_event(const struct tracer_reader *reader,
					  const struct sample_sets *all, const char *wanted)
{
	scoped(buf_deinit) struct buf names = { 0 };
	vec_for_each(&all->sets, set)
		buf_printf(&names, "%s%s", names.size ? ", " : "",
			   reader_string(reader, set->event));
	return tracer_error_create(-ENOENT, "no samples of '%s'; --event can be: %s", wanted,
				   text_string(&names));
}

struct tracer_error *sample_set_read(struct tracer_reader *reader, const char *event,
				     enum sample_grouping grouping, struct sample_set *set)
{
	scoped(sample_sets_deinit) struct sample_sets all = { .grouping = grouping };
	reader_keep_only(reader, KEEP_IDS | (grouping == SAMPLES_BY_TASK ? KEEP_ENDED_TASKS : 0));
	TRY(events_for_each(reader, KIND_BIT(EVENT_sample), sample_add, &all));

	struct sample_set *best = NULL;
	int best_rank = 0;
	vec_for_each(&all.sets, candidate) {
		int rank = event_rank(reader_string(reader, candidate->event), event);
		if (rank > best_rank ||
		    (best && rank == best_rank && candidate->count > best->count)) {
			best = candidate;
			best_rank = rank;
		}
	}
	if (!best)
		return all.sets.count ? no_such_event(reader, &all, event) : NULL;
	*set = *best;
	*best = (struct sample_set){ 0 };
	return NULL;
}
