#include "probes/sites.h"

#include "arch/arch.h"
#include "base/util.h"

/* How far back an epilogue, or the sum that indexes a jump table, may lie from its jump. */
#define EPILOGUE_REACH 8
#define TABLE_REACH 3
#define ENTRY_REACH 6

struct site_step {
	struct instruction is;
	bool jumped_to;
};

typedef VEC(struct site_step) step_list;

/* A function, or a cold part of one. */
struct region {
	struct code_range range;
	uint64_t entry; /* Where its entry is probed. */
	uint32_t function;
	unsigned language; /* SITE_GO or 0. */
	bool queued, sound;
};

static struct bytes code_from(struct code_range range, uint64_t address)
{
	size_t skipped = address - range.start;
	return (struct bytes){ range.code.data + skipped, range.code.size - skipped };
}

static bool range_holds(struct code_range range, uint64_t address)
{
	return address - range.start < range.code.size;
}

static int compare_step(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key,
		 other = ((const struct site_step *)item)->is.address;
	return (address > other) - (address < other);
}

/* Where every word decodes, a constant that the code loads may look like a jump. */
static void literals_blank(step_list *steps)
{
	vec_for_each(steps, step) {
		const struct instruction load = step->is;
		for (uint64_t at = load.literal; at - load.literal < load.literal_size;
		     at += load.size) {
			struct site_step *data = bsearch(&at, steps->items, steps->count,
							 sizeof(*step), compare_step);
			if (data)
				data->is = (struct instruction){ at, .size = load.size,
								 .unprobeable = true };
		}
	}
}

/*
 * A breakpoint inside an instruction, or on data among the code, would corrupt the program. So a
 * range is sound only if all of it decodes, and every jump within it lands on an instruction.
 */
static struct tracer_error *range_decode(struct code_range range, step_list *steps, bool *sound)
{
	*sound = false;
	struct site_step next = { 0 };
	for (uint64_t at = range.start; range_holds(range, at); at += next.is.size) {
		if (!arch_native()->decode(code_from(range, at), at, &next.is))
			return NULL;
		if (!vec_push(steps, next))
			return tracer_error_nomem();
	}
	literals_blank(steps);
	vec_for_each(steps, step) {
		if (!range_holds(range, step->is.target))
			continue;
		struct site_step *target = bsearch(&step->is.target, steps->items, steps->count,
						   sizeof(*step), compare_step);
		if (!target)
			return NULL;
		target->jumped_to = true;
	}
	*sound = steps->count > 0;
	return NULL;
}

/* The cheapest instruction that every call reaches once, with its arguments and stack untouched. */
static uint64_t entry_choose(const step_list *steps, unsigned language)
{
	size_t first = 0;
	while (steps->items[first].is.unprobeable &&
	       steps->items[first].is.kind == INSTRUCTION_OTHER && first + 1 < steps->count)
		first++;
	for (size_t i = first; i < steps->count && i < first + ENTRY_REACH; i++) {
		const struct site_step *step = &steps->items[i];
		if (i > first && step->jumped_to)
			break;
		if (step->is.emulated && !step->is.unprobeable)
			return step->is.address;
		if (step->is.kind != INSTRUCTION_OTHER ||
		    (language == SITE_GO ? step->is.changes_go_arguments
					 : step->is.changes_c_arguments))
			break;
	}
	return steps->items[first].is.address;
}

/* *ret is NULL if no function holds the address. */
static struct tracer_error *region_get(struct call_sites *sites, uint64_t address,
				       unsigned language, struct region **ret)
{
	struct code_range range;
	*ret = NULL;
	if (!sites->find(sites->arg, address, &range) || !range_holds(range, address))
		return NULL;
	struct map_entry *entry = map_insert(&sites->regions, range.start);
	if (entry && (*ret = entry->pointer))
		return NULL;
	if (!entry || !(*ret = entry->pointer = calloc(1, sizeof(**ret))))
		return tracer_error_nomem();
	(*ret)->range = range;
	(*ret)->language = language;
	(*ret)->entry = range.start;
	scoped_vec step_list steps = { 0 };
	TRY(range_decode(range, &steps, &(*ret)->sound));
	if ((*ret)->sound)
		(*ret)->entry = entry_choose(&steps, language);
	return NULL;
}

static struct tracer_error *region_queue(struct call_sites *sites, struct region *region)
{
	if (!region->queued && !vec_push(&sites->unscanned, region->range.start))
		return tracer_error_nomem();
	region->queued = true;
	return NULL;
}

static struct tracer_error *site_add(struct call_sites *sites, uint64_t address, uint32_t function,
				     unsigned condition, unsigned roles)
{
	struct map_entry *entry = map_insert(&sites->cookies, address);
	if (!entry)
		return tracer_error_nomem();
	entry->value = COOKIE_MAKE(COOKIE_FUNCTION(entry->value) ?: function, condition,
				   COOKIE_ROLES(entry->value) | roles);
	return NULL;
}

static bool is_stub(struct bytes code)
{
	struct instruction first;
	if (!arch_native()->decode(code, 0, &first))
		return false;
	if (first.is_landing_pad)
		return is_stub((struct bytes){ code.data + first.size, code.size - first.size });
	return (first.kind == INSTRUCTION_JUMP && !first.target) ||
	       arch_native()->stub_slot(code, 0);
}

/* What a direct jump is to the region's callers: a role, or 0 if their call just goes on. */
static struct tracer_error *jump_classify(struct call_sites *sites, const struct region *region,
					  uint64_t target, unsigned *ret)
{
	*ret = 0;
	if (range_holds(region->range, target)) {
		*ret = region->function && target <= region->entry ? SITE_LOOP : 0;
		return NULL;
	}
	struct region *other;
	TRY(region_get(sites, target, region->language, &other));
	if (other && other->function && target == other->range.start) {
		*ret = SITE_TAIL;
	} else if (!other || !other->sound || is_stub(code_from(other->range, target))) {
		*ret = SITE_LEAVE;
	} else {
		TRY(region_queue(sites, other));
	}
	return NULL;
}

/* A probe on the jump of a switch would be harmless, but an interpreter runs little else. */
static bool is_indirect_tail_call(const step_list *steps, size_t index, bool has_frame)
{
	if (steps->items[index].is.indexes_table)
		return false;
	for (size_t back = 1; back <= EPILOGUE_REACH && back <= index; back++) {
		const struct site_step *step = &steps->items[index - back];
		if (step->is.shrinks_stack)
			return true;
		if (step->is.kind != INSTRUCTION_OTHER)
			break;
		if (step->is.sums && back <= TABLE_REACH)
			return false;
	}
	return !has_frame;
}

/* Whether tables, exceptions or a cold part could lead to code that no jump here does. */
static bool has_hidden_entries(const struct region *region, const step_list *steps)
{
	vec_for_each(steps, step)
		if (step->is.kind == INSTRUCTION_CALL ||
		    (step->is.kind == INSTRUCTION_JUMP && !step->is.target) ||
		    (step->is.target && !range_holds(region->range, step->is.target)))
			return true;
	return !region->function;
}

static struct tracer_error *region_scan(struct call_sites *sites, const struct region *region)
{
	scoped_vec step_list steps = { 0 };
	bool sound, has_frame = false, reached = true;
	TRY(range_decode(region->range, &steps, &sound));
	bool all_reached = has_hidden_entries(region, &steps);
	for (size_t i = 0; sound && i < steps.count; i++) {
		const struct site_step *step = &steps.items[i];
		if (!reached && !all_reached && !step->jumped_to)
			continue;
		reached = step->is.kind != INSTRUCTION_RETURN && step->is.kind != INSTRUCTION_JUMP;
		has_frame |= step->is.grows_stack;
		unsigned role = step->is.kind == INSTRUCTION_RETURN ? SITE_RETURN : 0;
		if (step->is.target)
			TRY(jump_classify(sites, region, step->is.target, &role));
		else if (step->is.kind == INSTRUCTION_JUMP &&
			 is_indirect_tail_call(&steps, i, has_frame))
			role = SITE_LEAVE;
		if (role)
			TRY(site_add(sites, step->is.address, region->function, step->is.condition,
				     role | region->language));
	}
	return NULL;
}

struct tracer_error *call_sites_add(struct call_sites *sites, uint64_t address, uint32_t function,
				    unsigned roles)
{
	struct region *region;
	TRY(region_get(sites, address, roles & SITE_GO, &region));
	bool whole = region && region->range.start == address;
	if (whole) {
		region->function = function;
		TRY(region_queue(sites, region));
	}
	sites->entry_only += !whole || !region->sound;
	return site_add(sites, whole ? region->entry : address, function, CONDITION_ALWAYS, roles);
}

struct tracer_error *call_sites_mark(struct call_sites *sites, uint64_t address, unsigned role)
{
	struct region *region;
	TRY(region_get(sites, address, 0, &region));
	return region ? site_add(sites, region->entry, 0, CONDITION_ALWAYS, role) : NULL;
}

struct tracer_error *call_sites_finish(struct call_sites *sites)
{
	while (sites->unscanned.count) {
		uint64_t start = sites->unscanned.items[--sites->unscanned.count];
		TRY(region_scan(sites, map_get(&sites->regions, start)));
	}
	return NULL;
}

void call_sites_deinit(struct call_sites *sites)
{
	map_for_each(&sites->regions, entry)
		free(entry->pointer);
	map_deinit(&sites->regions);
	map_deinit(&sites->cookies);
	vec_deinit(&sites->unscanned);
}
