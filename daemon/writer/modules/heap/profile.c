#include "writer/modules/heap/profile.h"

#include "base/map_owned.h"
#include "format/heap_weight.h"
#include "writer/modules/stacks.h"

struct profile_entry {
	struct live_site *site; /* Pinned. */
	uint64_t allocs;	/* Samples, at the last reading. */
	double live;		/* Blocks. */
};

struct reading {
	struct heap_profile *profile;
	struct live_heap *live;
	struct writer *writer;
	const struct process *process;
	bool failed;
};

static struct live_site *site_find(struct reading *reading, const struct runtime_heap_site *told)
{
	uint32_t stack = 0;
	for (size_t i = told->frame_count; i--;)
		stack = encoder_stack(writer_encoder(reading->writer), stack,
				      stacks_frame(reading->writer, reading->process,
						   told->frames[i], FRAME_RETURN));
	struct live_site *site = live_heap_site(reading->live, stack);
	if (site)
		site->pins++;
	return site;
}

static void site_take(void *arg, const struct runtime_heap_site *told)
{
	struct reading *reading = arg;
	struct profile_entry *entry =
		map_get_zeroed(&reading->profile->entries, told->key, sizeof(*entry));
	if (!entry || (!entry->site && !(entry->site = site_find(reading, told)))) {
		reading->failed = true;
		return;
	}
	double weight = heap_weight(told->size, told->interval), live = weight * (double)told->live;
	/* A reading can meet the runtime as it moves counts from one cycle to another. */
	uint64_t allocs = MAX(told->allocs, entry->allocs);
	live_site_flow(entry->site, told->size,
		       reading->profile->counts_allocs ? weight * (double)(allocs - entry->allocs)
						       : 0,
		       live - entry->live);
	entry->allocs = allocs;
	entry->live = live;
	reading->live->start.interval = MAX(reading->live->start.interval, told->interval);
}

bool heap_profile_read(struct heap_profile *profile, struct live_heap *live, struct writer *writer,
		       struct runtime_process *runtime, const struct record *place)
{
	struct reading reading = { profile, live, writer,
				   model_process(writer_model(writer), live->pid) };
	runtime_lock(runtime);
	bool whole = runtime->ops->list_heap(runtime, runtime->state, site_take, &reading);
	runtime_unlock(runtime);
	profile->counts_allocs |= whole;
	if (whole || profile->entries.count)
		live_heap_flag(live, writer, place, HEAP_FROM_GO);
	live_heap_emit_flows(live, writer, place);
	return !reading.failed;
}

void heap_profile_deinit(struct heap_profile *profile)
{
	map_free_all(&profile->entries);
}
