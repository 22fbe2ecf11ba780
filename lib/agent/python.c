/*
 * CPython calls its allocator of small objects through tables of functions. To ask it where they
 * are would mean running its code, and taking its lock, in a stopped thread. They are found by
 * their contents instead, which its table for debugging repeats after a telltale letter.
 */
#include <sys/mman.h>

#include "agent/state.h"

#define DATA_SIZE_LIMIT (64 * MIB)
#define FUNCTION_COUNT 4

/* debug_alloc_api_t. The context and the functions are a PyMemAllocatorEx. */
struct debug_entry {
	uint64_t letter, context, functions[FUNCTION_COUNT];
};

#define ENTRY_WORDS (sizeof(struct debug_entry) / 8)

static const char *const hook_names[FUNCTION_COUNT] = {
	"agent_python_malloc",
	"agent_python_calloc",
	"agent_python_realloc",
	"agent_python_free",
};

struct python_data {
	uint64_t address;
	VEC(uint64_t) words;
};

/* All of the object's initialized and writable data. */
static struct tracer_error *data_read(struct agent *agent, const struct loaded_object *python,
				      struct python_data *data)
{
	vec_for_each(inject_maps(agent->inject), mapping) {
		if (mapping->inode != python->inode || !(mapping->prot & PROT_WRITE) ||
		    mapping->start < python->end)
			continue;
		data->address = data->address ?: mapping->start;
		if (mapping->end - data->address > DATA_SIZE_LIMIT)
			break;
		if (!vec_ensure(&data->words, (mapping->end - data->address) / 8))
			return tracer_error_nomem();
		TRY(inject_read(agent->inject, mapping->start,
				data->words.items + (mapping->start - data->address) / 8,
				mapping->end - mapping->start));
	}
	return NULL;
}

/* The entry of the objects' domain, which follows those of raw and other memory. */
static const struct debug_entry *debug_entry_find(const struct python_data *data,
						  const struct loaded_object *python)
{
	for (size_t i = 0; i + 3 * ENTRY_WORDS <= data->words.count; i++) {
		const struct debug_entry *entries = (const void *)(data->words.items + i);
		bool found = entries[0].letter == 'r' && entries[1].letter == 'm' &&
			     entries[2].letter == 'o' && !entries[2].context;
		for (size_t j = 0; found && j < FUNCTION_COUNT; j++)
			found = entries[2].functions[j] - python->start <
				python->end - python->start;
		if (found)
			return &entries[2];
	}
	return NULL;
}

static void tables_find(struct agent *agent, const struct python_data *data,
			const struct debug_entry *model)
{
	struct agent_python *python = &agent->control.program.python;
	uint64_t hooks[FUNCTION_COUNT];
	for (size_t i = 0; i < FUNCTION_COUNT; i++) {
		hooks[i] = image_symbol(agent, hook_names[i]);
		python->functions[i] = model->functions[i];
	}
	size_t count = 0;
	for (size_t i = 0; i + ENTRY_WORDS <= data->words.count; i++) {
		const struct debug_entry *entry = (const void *)(data->words.items + i);
		bool found = !entry->context && (entry < model - 2 || entry > model);
		for (size_t j = 0; found && j < FUNCTION_COUNT; j++)
			found = entry->functions[j] == model->functions[j] ||
				entry->functions[j] == hooks[j];
		if (found && count < AGENT_PYTHON_TABLE_LIMIT)
			python->tables[count++] =
				data->address + 8 * i + offsetof(struct debug_entry, functions);
	}
}

struct tracer_error *python_find(struct agent *agent)
{
	struct agent_python *python = &agent->control.program.python;
	const struct loaded_object *object = objects_with(&agent->objects, LANDMARK_PYTHON_STATE);
	python->thread_state = objects_landmark(&agent->objects, LANDMARK_PYTHON_STATE);
	python->version = objects_landmark(&agent->objects, LANDMARK_PYTHON_VERSION);
	if (!object)
		return NULL;
	struct python_data data = { 0 };
	struct tracer_error *err = data_read(agent, object, &data);
	const struct debug_entry *model = err ? NULL : debug_entry_find(&data, object);
	/* With PYTHONMALLOC=malloc these are the raw domain's too, and malloc's hook does it all.
	 */
	if (model && model->functions[0] != model[-2].functions[0])
		tables_find(agent, &data, model);
	vec_deinit(&data.words);
	return err;
}

struct swap {
	uint64_t address, from, to;
};

typedef VEC(struct swap) swaps;

/* A table that tracemalloc has taken over is left to it, and the hook that it calls stays. */
static bool swap_is_due(struct inject *inject, const struct swap *swap)
{
	uint64_t present = 0;
	tracer_error_destroy(inject_read(inject, swap->address, &present, sizeof(present)));
	return present == swap->from;
}

static struct tracer_error *swaps_make(struct inject *inject, void *arg)
{
	vec_for_each((const swaps *)arg, swap)
		if (swap_is_due(inject, swap))
			TRY(inject_store(inject, swap->address, swap->to));
	return NULL;
}

struct tracer_error *python_set_hooked(struct agent *agent, bool hooked)
{
	const struct agent_python *python = &agent->control.program.python;
	scoped_vec swaps due = { 0 };
	for (size_t i = 0; i < FUNCTION_COUNT; i++) {
		uint64_t own = python->functions[i], hook = image_symbol(agent, hook_names[i]);
		for (size_t j = 0; j < AGENT_PYTHON_TABLE_LIMIT && python->tables[j]; j++) {
			struct swap swap = { python->tables[j] + 8 * i, hooked ? own : hook,
					     hooked ? hook : own };
			if (swap_is_due(agent->inject, &swap) && !vec_push(&due, swap))
				return tracer_error_nomem();
		}
	}
	return due.count ? inject_paused(agent->inject, INJECT_ONE_THREAD, swaps_make, &due) : NULL;
}
