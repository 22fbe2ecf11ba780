/*
 * A window is a run of instructions, long enough for a patch, that is only ever entered at its
 * start. It may end in padding that nothing reaches.
 *
 * None takes in a function's first instruction. Other tools put their uprobes there, and the kernel
 * would run the file's instruction and go on in the middle of our jump.
 */
#include "patch/windows.h"

#include "arch/page.h"
#include "base/util.h"
#include "probes/sites.h"

#define NONE SIZE_MAX
#define LOOK_BACK 10 /* Instructions, from a site to the start of its window. */
#define LOOK_AHEAD 16

struct step {
	struct patch_instruction is;
	size_t first_source, last_source; /* Of the function's own jumps to it. */
	bool is_landing;		  /* For any reason but those. */
	bool is_dead, is_exit;
};

struct span {
	size_t first, last;
	size_t first_site; /* The step that it was made for. */
};

struct layout {
	const struct patch_isa *isa;
	struct patch_function *function;
	VEC(struct step) steps;
	struct span *spans; /* With room for one a step. */
	size_t span_count;
	uint64_t probed_entry;
	size_t last_entry; /* The latest step at which a call can still be recorded, or 0. */
};

static void layout_deinit(struct layout *layout)
{
	vec_deinit(&layout->steps);
	free(layout->spans);
}

static bool falls_through(const struct step *step)
{
	return !step->is_dead && step->is.kind != INSTRUCTION_JUMP &&
	       step->is.kind != INSTRUCTION_RETURN;
}

static bool is_inside(const struct patch_function *function, uint64_t address)
{
	return address > function->start && address < function->start + function->size;
}

static int step_compare(const void *key, const void *item)
{
	return COMPARE(*(const uint64_t *)key, ((const struct step *)item)->is.address);
}

static struct step *step_at(const struct layout *layout, uint64_t address)
{
	return bsearch(&address, layout->steps.items, layout->steps.count, sizeof(struct step),
		       step_compare);
}

static struct tracer_error *steps_decode(struct layout *layout, bool has_markers)
{
	struct patch_function *function = layout->function;
	struct step step = { .first_source = NONE };
	for (size_t at = 0; at < function->code.size; at += step.is.size) {
		struct bytes code = { function->code.data + at, function->code.size - at };
		bool decoded = layout->isa->decode(code, function->start + at, &step.is);
		if (at >= function->size && (!decoded || !step.is.is_padding))
			break;
		if (!decoded)
			function->refusal = REFUSED_FOREIGN;
		else if (is_inside(function, step.is.reference))
			function->refusal = REFUSED_SELF_AWARE;
		if (function->refusal)
			break;
		step.is_landing = function->landings[at];
		step.is.is_movable &= at < function->size && !(has_markers && step.is.is_padding);
		if (!vec_push(&layout->steps, step))
			return tracer_error_nomem();
	}
	return NULL;
}

static void steps_link(struct layout *layout)
{
	struct step *steps = layout->steps.items;
	for (size_t i = 0; i < layout->steps.count; i++) {
		if (!is_inside(layout->function, steps[i].is.target))
			continue;
		struct step *target = step_at(layout, steps[i].is.target);
		if (!target) {
			layout->function->refusal = REFUSED_FOREIGN;
			return;
		}
		target->first_source = MIN(target->first_source, i);
		target->last_source = i;
	}
	for (size_t i = 1; i < layout->steps.count; i++) {
		struct step *step = &steps[i];
		if (falls_through(step - 1) || step->is_landing || step->first_source != NONE)
			continue;
		/* Code that nothing is known to reach is reached in some other way. */
		step->is_dead = step->is.is_padding;
		step->is_landing = !step->is.is_padding;
	}
}

static bool find_only(void *arg, uint64_t address, struct code_range *ret)
{
	const struct patch_function *function = arg;
	*ret = (struct code_range){ function->start, { function->code.data, function->size } };
	return address - function->start < function->size;
}

/* Seen alone, a function has every site that any choice of functions could give it. */
static struct tracer_error *exits_mark(struct layout *layout)
{
	struct patch_function *function = layout->function;
	scoped(call_sites_deinit) struct call_sites sites = { .find = find_only, .arg = function };
	TRY(call_sites_add(&sites, function->start, 1, SITE_ENTRY));
	TRY(call_sites_finish(&sites));
	map_for_each(&sites.cookies, entry) {
		struct step *step = step_at(layout, entry->key);
		if (COOKIE_ROLES(entry->value) & SITE_ENTRY)
			layout->probed_entry = entry->key;
		if (step && COOKIE_ROLES(entry->value) & ~SITE_ENTRY)
			step->is_exit = true;
		if (!step || sites.entry_only)
			function->refusal = REFUSED_FOREIGN;
	}
	return NULL;
}

/* A computed jump that stays in the function is understood only if a table leads there. */
static bool jumps_blindly(const struct layout *layout)
{
	for (size_t at = 1; at < layout->function->size; at++)
		if (layout->function->landings[at] & LANDING_BY_DATA)
			return false;
	vec_for_each(&layout->steps, step)
		if (step->is.kind == INSTRUCTION_JUMP && !step->is.target && !step->is_exit)
			return true;
	return false;
}

static void last_entry_find(struct layout *layout)
{
	const struct step *steps = layout->steps.items;
	for (size_t i = 1; i < MIN(layout->steps.count, LOOK_BACK); i++) {
		if (!steps[i - 1].is.keeps_arguments || steps[i].is_landing ||
		    steps[i].first_source != NONE)
			break;
		layout->last_entry = i;
	}
}

/* Whether control can get past the span's start only by going through it. */
static bool span_is_closed(const struct layout *layout, struct span span, uint64_t end)
{
	const struct patch_function *function = layout->function;
	const struct step *steps = layout->steps.items;
	for (uint64_t at = steps[span.first].is.address + 1; at < end; at++)
		if (function->landings[at - function->start])
			return false;
	for (size_t i = span.first + 1; i <= span.last; i++)
		if (steps[i].is_landing ||
		    (steps[i].first_source != NONE &&
		     (steps[i].first_source < span.first || steps[i].last_source > span.last)))
			return false;
	return true;
}

static bool span_is_window(const struct layout *layout, struct span span)
{
	const struct step *first = &layout->steps.items[span.first];
	const struct step *last = &layout->steps.items[span.last];
	uint64_t start = first->is.address, patch_end = start + layout->isa->patch_size;
	uint64_t end = last->is.address + last->is.size;
	/* A write that spans two pages may stop between them if the writer is killed. */
	if (first->is_dead || end < patch_end || end - start > WINDOW_SIZE_LIMIT ||
	    start / SMALLEST_PAGE_SIZE != (patch_end - 1) / SMALLEST_PAGE_SIZE)
		return false;
	/* A call has to stay where it is, for its return address to: it can only be redirected. */
	for (const struct step *step = first; step <= last; step++)
		if ((!step->is.is_movable && !step->is_dead) ||
		    (step->is.kind == INSTRUCTION_CALL && first != last))
			return false;
	return span_is_closed(layout, span,
			      last->is_dead ? MAX(last->is.address + 1, patch_end) : end);
}

/* The window that covers from `site` to `through`, starts at `floor` or later, and ends first. */
static bool span_find(const struct layout *layout, size_t floor, size_t site, size_t through,
		      struct span *ret)
{
	for (size_t last = through; last < MIN(through + LOOK_AHEAD, layout->steps.count); last++)
		for (size_t first = site; first >= floor && first + LOOK_BACK > site; first--)
			if (span_is_window(layout, *ret = (struct span){ first, last, site }))
				return true;
	return false;
}

/* Joins the site to the windows before it if it has no room for one of its own. */
static bool site_cover(struct layout *layout, size_t site, size_t through)
{
	for (;; site = layout->spans[--layout->span_count].first_site) {
		struct span *next = &layout->spans[layout->span_count];
		size_t floor = layout->span_count ? next[-1].last + 1 : 1;
		if (layout->span_count && floor > through)
			return true;
		if (span_find(layout, floor, site, through, next))
			return ++layout->span_count;
		if (!layout->span_count)
			return false;
	}
}

/* The first window is to start at the step `entry` or before it, unless that is 0. */
static bool sites_cover(struct layout *layout, size_t entry)
{
	layout->span_count = 0;
	for (size_t i = 0; i < layout->steps.count; i++)
		if ((layout->steps.items[i].is_exit || (entry && i == entry)) &&
		    !site_cover(layout, i, i))
			return false;
	return true;
}

static bool entry_put(struct layout *layout)
{
	const struct step *steps = layout->steps.items;
	size_t first = layout->spans[0].first;
	struct patch_site site = { steps[first].is.address, layout->probed_entry,
				   .is_entry = true };
	for (size_t i = 0; i < first; i++)
		site.stack_offset += steps[i].is.stack_growth;
	if (steps[first].is.kind == INSTRUCTION_CALL)
		site.stack_offset += layout->isa->call_depth;
	return vec_push(&layout->function->sites, site);
}

static bool span_put(struct layout *layout, struct span span)
{
	struct patch_function *function = layout->function;
	struct window window = { layout->steps.items[span.first].is.address };
	for (size_t i = span.first; i <= span.last; i++) {
		const struct step *step = &layout->steps.items[i];
		if (step->is_dead)
			continue;
		window.size = (uint32_t)(step->is.address + step->is.size - window.address);
		function->moves_faulting_code |= step->is.may_fault;
		struct patch_site site = { step->is.address, step->is.address };
		if (step->is_exit && !vec_push(&function->sites, site))
			return false;
	}
	return vec_push(&function->windows, window);
}

static bool layout_may_fault(const struct layout *layout)
{
	for (const struct span *span = layout->spans; span < layout->spans + layout->span_count;
	     span++)
		for (size_t i = span->first; i <= span->last; i++)
			if (layout->steps.items[i].is.may_fault)
				return true;
	return false;
}

/* Leaves the best layout in the spans. False if there is none with the entry in it. */
static bool entry_cover(struct layout *layout)
{
	size_t best = 0;
	for (size_t entry = 1; entry <= layout->last_entry; entry++) {
		if (!sites_cover(layout, entry))
			continue;
		if (!layout_may_fault(layout))
			return true;
		best = best ?: entry;
	}
	return best && sites_cover(layout, best);
}

struct tracer_error *windows_choose(struct patch_function *function, bool has_markers)
{
	scoped(layout_deinit) struct layout layout = { patch_isa_native(), function };
	TRY(steps_decode(&layout, has_markers));
	if (!function->refusal)
		steps_link(&layout);
	if (!function->refusal)
		TRY(exits_mark(&layout));
	if (!function->refusal && jumps_blindly(&layout))
		function->refusal = REFUSED_SELF_AWARE;
	if (function->refusal)
		return NULL;
	if (!(layout.spans = calloc(layout.steps.count + 1, sizeof(*layout.spans))))
		return tracer_error_nomem();
	last_entry_find(&layout);
	bool has_entry = entry_cover(&layout);
	if (!has_entry && !sites_cover(&layout, 0)) {
		function->refusal = REFUSED_NO_EXIT;
		return NULL;
	}
	if (has_entry && !entry_put(&layout))
		return tracer_error_nomem();
	for (size_t i = 0; i < layout.span_count; i++)
		if (!span_put(&layout, layout.spans[i]))
			return tracer_error_nomem();
	return NULL;
}
