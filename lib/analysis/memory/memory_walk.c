#include "analysis/memory/memory_walk.h"

#include "analysis/memory/wrappers.h"
#include "insn/exact/decoder.h"
#include "query/rows.h"
#include "text/safe.h"
#include "text/units.h"

/* What is known of an access before its address is looked up. */
struct hint {
	uint32_t data; /* The stack whose frame names a global, or 0. */
	bool on_stack;
};

/* An imported file has samples of the idle task, which the model leaves out. */
static struct process idle_process = { .index = UINT32_MAX };
static const struct task idle_task = { .process = &idle_process };

static const char *name_keep(struct memory_walk *walk, const char *name, uint32_t *id)
{
	*id = intern_add(&walk->names, name, strlen(name));
	return (const char *)intern_get(&walk->names, *id).data;
}

static const struct data_object *object_find(struct memory_walk *walk, enum data_kind kind,
					     const char *name, const char *path)
{
	uint32_t key[3] = { kind };
	struct data_object value = {
		.kind = kind,
		.name = name_keep(walk, name, &key[1]),
		.object = name_keep(walk, path, &key[2]),
	};
	value.id = intern_add(&walk->keys, key, sizeof(key));
	if (!value.id || !vec_ensure(&walk->objects, (size_t)value.id + 1))
		return NULL;
	struct data_object **slot = &walk->objects.items[value.id];
	if (!*slot && (*slot = malloc(sizeof(value))))
		**slot = value;
	return *slot;
}

const struct data_object *memory_walk_site(struct memory_walk *walk, struct heap_site *site)
{
	if (site->data)
		return walk->objects.items[site->data];
	const struct tracer_reader *reader = walk->heap.reader;
	struct caller caller = stack_direct_caller(reader, site->stack);
	struct code code = code_past_wrappers(reader, site->stack, NULL);
	scoped(buf_deinit) struct buf place = { 0 };
	/* In a stripped program, all sites would otherwise be one. */
	if (code.stack && !strcmp(caller.function, "[unknown]")) {
		code_put(&place, reader, code);
		caller.function =
			code_is_named(code) ? code_function(reader, code) : text_string(&place);
		caller.object = reader_string(reader, code.frame->object);
	}
	const struct data_object *object =
		object_find(walk, DATA_HEAP, caller.function, caller.object);
	site->data = object ? object->id : 0;
	return object;
}

static const struct data_object *object_of_global(struct memory_walk *walk,
						  const struct exact_global *global)
{
	struct map_entry *entry = map_insert(&walk->by_global, (uintptr_t)global);
	if (entry && !entry->pointer)
		entry->pointer =
			(void *)object_find(walk, DATA_GLOBAL, global->name, global->object);
	return entry ? entry->pointer : NULL;
}

/* A thread's stack is anonymous memory like any other, until the thread is seen to use it. */
static bool mapping_is_stack(struct memory_walk *walk, const struct process *process,
			     const struct mapping *mapping, bool on_stack)
{
	if (!mapping || strcmp(mapping->object->path, "[anon]") != 0)
		return mapping ? !strcmp(mapping->object->path, "[stack]") : on_stack;
	uint64_t key = hash_number(mapping->end) ^ process->index;
	return on_stack ? map_insert(&walk->stacks, key) : map_find(&walk->stacks, key);
}

/* Its range is only the address itself where other objects may lie within its bounds. */
static struct memory_place place_find(struct memory_walk *walk, const struct process *process,
				      uint64_t addr, struct hint hint)
{
	uint32_t unused;
	const struct mapping *mapping = process_mapping(process, addr);
	const char *unmapped = (int64_t)addr < 0 ? "[kernel]" : "[unmapped]";
	struct memory_place place = {
		.process = process,
		.start = addr,
		.end = addr + 1,
		.mapping = name_keep(walk, mapping ? mapping->object->path : unmapped, &unused),
	};
	const struct heap_block *block = heap_state_block(&walk->heap, process->pid, addr);
	const struct exact_global *global = exact_globals_find(&walk->globals, process, addr);
	if (block) {
		place.start = block->addr;
		place.end = block->addr + block->size;
		place.site = block->site;
		place.target = memory_walk_site(walk, block->site);
	} else if (global) {
		place.target = object_of_global(walk, global);
	} else if (hint.data && strcmp(stack_direct_caller(walk->heap.reader, hint.data).function,
				       "[unknown]") != 0) {
		struct caller variable = stack_direct_caller(walk->heap.reader, hint.data);
		place.target = object_find(walk, DATA_GLOBAL, variable.function, variable.object);
	} else if (mapping_is_stack(walk, process, mapping, hint.on_stack)) {
		place.start = mapping ? mapping->start : place.start;
		place.end = mapping ? mapping->end : place.end;
		place.target = object_find(walk, DATA_STACK, "[stack]", "");
	} else {
		place.target = object_find(walk, DATA_MAPPING, place.mapping, "");
		place.siteless =
			!strcmp(place.mapping, "[heap]") || !strcmp(place.mapping, "[anon]");
	}
	return place;
}

static const struct memory_place *place_get(struct memory_walk *walk, const struct process *process,
					    uint64_t addr, struct hint hint)
{
	for (struct memory_place *at = walk->places; at < walk->places + PLACE_CACHE_SIZE; at++)
		if (at->process == process && addr >= at->start && addr < at->end)
			return at;
	struct memory_place found = place_find(walk, process, addr, hint);
	/* A lone address takes the first slot, and so never pushes a range out. */
	unsigned slot =
		found.end - found.start > 1 ? 1 + walk->next_place++ % (PLACE_CACHE_SIZE - 1) : 0;
	walk->places[slot] = found;
	return &walk->places[slot];
}

static struct tracer_error *access_pass(struct memory_walk *walk, struct memory_access *access,
					struct hint hint)
{
	const struct memory_place *place =
		place_get(walk, access->task->process, access->addr, hint);
	if (!place->target)
		return tracer_error_nomem();
	if (place->site)
		*(access->write ? &place->site->writes : &place->site->reads) += access->count;
	walk->accesses += access->count;
	walk->siteless += place->siteless ? access->count : 0;
	access->target = place->target;
	access->data = place->target->name;
	access->mapping = place->mapping;
	return walk->on_access ? walk->on_access(walk->arg, access) : NULL;
}

static struct tracer_error *step_pass(struct memory_walk *walk, const struct exact_step *step,
				      struct memory_access *access)
{
	const struct exact_block *block = step->block;
	walk->exact_accesses += step->access_count * access->count;
	for (uint32_t i = 0; i < step->access_count; i++) {
		const struct tracer_access *from = &step->accesses[i];
		access->addr = from->addr;
		access->phys = from->phys;
		access->size = from->size;
		access->write = from->write;
		access->code = block->insns[from->insn].stack;
		bool pushes = from->write && block->flow == BLOCK_CALL &&
			      from->insn + 1U == block->insn_count;
		TRY(access_pass(walk, access, (struct hint){ .on_stack = pushes }));
	}
	return NULL;
}

static struct tracer_error *on_exact(struct memory_walk *walk, struct exact_decoder *decoder,
				     const struct tracer_event *event)
{
	TRY(exact_decoder_event(decoder, event));
	if (event->kind != EVENT_insn_run || !event->task)
		return NULL;
	struct memory_access access = {
		.time = event->time,
		.count = event->insn_run.every ?: 1,
		.task = event->task,
	};
	walk->every = MAX(walk->every, access.count);
	for (const struct exact_step *step; (step = exact_decoder_next(decoder));)
		TRY(step_pass(walk, step, &access));
	return NULL;
}

static struct tracer_error *on_sample(struct memory_walk *walk, const struct tracer_event *event)
{
	const struct event_access *sample = &event->access;
	if (!(sample->flags & MEMORY_SAME_SAMPLE)) {
		walk->samples++;
		walk->timed_samples += !!(sample->flags & MEMORY_BY_TIME);
		walk->unaddressed += !(sample->flags & (MEMORY_READ | MEMORY_WRITE));
		walk->no_operand += !!(sample->flags & MEMORY_NO_OPERAND);
		walk->clobbered += !!(sample->flags & MEMORY_CLOBBERED);
	}
	struct hint hint = { (uint32_t)sample->data, sample->flags & MEMORY_STACK };
	struct memory_access access = {
		.time = event->time,
		.addr = sample->addr,
		.count = 1,
		.phys = sample->phys,
		.page_size = sample->page_size,
		.latency = sample->latency,
		.size = (uint32_t)sample->size,
		.level = sample->level < MEMORY_LEVEL_COUNT ? (uint32_t)sample->level : 0,
		.contended = sample->flags & MEMORY_CONTENDED,
		.task = event->task ?: &idle_task,
		.code = (uint32_t)sample->stack,
	};
	if (sample->flags & MEMORY_READ)
		TRY(access_pass(walk, &access, hint));
	access.write = true;
	return sample->flags & MEMORY_WRITE ? access_pass(walk, &access, hint) : NULL;
}

static struct tracer_error *on_event(struct memory_walk *walk, struct tracer_reader *reader,
				     const struct tracer_event *event)
{
	if (event->kind == EVENT_access)
		return reader_selects_event(reader, event) ? on_sample(walk, event) : NULL;
	if (walk->next_place || walk->places[0].process)
		memset(walk->places, 0, sizeof(walk->places));
	walk->next_place = 0;
	TRY(exact_globals_event(&walk->globals, reader, event));
	TRY(resident_event(&walk->resident, reader, event));
	TRY(heap_state_event(&walk->heap, event));
	if (walk->on_heap)
		walk->on_heap(walk->arg, &walk->heap, event->time);
	return NULL;
}

struct tracer_error *memory_walk_run(struct memory_walk *walk, struct tracer_reader *reader)
{
	scoped(exact_decoder_destroy_pointee) struct exact_decoder *decoder =
		exact_decoder_create(reader, true);
	if (!decoder)
		return tracer_error_nomem();
	const kind_set access_kinds = KIND_BIT(EVENT_access) | KIND_BIT(EVENT_mapping) |
				      KIND_BIT(EVENT_mmap) | KIND_BIT(EVENT_fork) | EXACT_KINDS |
				      EXACT_GLOBALS_KINDS;
	walk->heap.reader = reader;
	reader_want(reader, HEAP_STATE_KINDS | KIND_BIT(EVENT_resident) |
				    (walk->heap_only ? 0 : access_kinds));
	reader_keep_only(reader, KEEP_IDS | (walk->heap_only ? 0 : KEEP_MAPPINGS));
	for (;;) {
		const struct tracer_event *event;
		TRY(reader_next_unfiltered(reader, &event));
		if (!event || event->time > reader_to_ns(reader))
			break;
		if (KIND_BIT(event->kind) & EXACT_KINDS)
			TRY(on_exact(walk, decoder, event));
		else
			TRY(on_event(walk, reader, event));
	}
	heap_state_finish(&walk->heap);
	return NULL;
}

void memory_walk_explain_sites(const struct memory_walk *walk, struct rows *rows)
{
	if (walk->heap.interval > 1 && walk->siteless)
		rows_note(
			rows,
			"%.1f%% of the accesses may be to blocks that were not sampled, and count "
			"for no site; `record --heap-interval 1` records every block.",
			percent_of(walk->siteless, walk->accesses));
}

void memory_walk_deinit(struct memory_walk *walk)
{
	heap_state_deinit(&walk->heap);
	resident_deinit(&walk->resident);
	exact_globals_deinit(&walk->globals);
	intern_deinit(&walk->names);
	intern_deinit(&walk->keys);
	vec_for_each(&walk->objects, object)
		free(*object);
	vec_deinit(&walk->objects);
	map_deinit(&walk->stacks);
	map_deinit(&walk->by_global);
}
