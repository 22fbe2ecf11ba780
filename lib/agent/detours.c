/* Gives each of an allocator's functions a detour (detour.h) to the hook of its kind. */
#include <sys/mman.h>

#include "agent/state.h"
#include "detour.h"

#define CODE_OVERRUN 32
/* Mapped in one pause, each by a system call. */
#define DETOURS_PER_PAUSE 12

static const char *const hook_names[] = {
	[HEAP_LIKE_MALLOC] = "agent_malloc",
	[HEAP_LIKE_CALLOC] = "agent_calloc",
	[HEAP_LIKE_REALLOC] = "agent_realloc",
	[HEAP_LIKE_POSIX_MEMALIGN] = "agent_posix_memalign",
	[HEAP_LIKE_MEMALIGN] = "agent_memalign",
	[HEAP_LIKE_NEW] = "agent_new",
	[HEAP_LIKE_FREE] = "agent_free",
};

struct plan {
	const struct entry_point *entry;
	struct detour_function function;
	struct detour_site sites[DETOUR_SITE_LIMIT];
	size_t site_count;
};

/* The detours that one object lacks. */
struct builder {
	struct agent *agent;
	const struct loaded_object *object;
	VEC(struct plan) plans;
	size_t done;
	uint64_t room; /* For their code. */
};

/* The first byte at the site, or -1 if the others are not the function's any more. */
static int site_read(struct agent *agent, uint64_t site, const uint8_t *original)
{
	uint8_t present[AGENT_DETOUR_SIZE];
	struct tracer_error *err = inject_read(agent->inject, site, present, sizeof(present));
	tracer_error_destroy(err);
	return err || memcmp(present + 1, original + 1, sizeof(present) - 1) != 0 ? -1 : *present;
}

static bool detour_is_loaded(const struct agent *agent, const struct agent_detour *detour)
{
	vec_for_each(inject_maps(agent->inject), mapping)
		if (detour->site >= mapping->start && detour->site < mapping->end)
			return mapping->inode == detour->inode;
	return false;
}

/* The same for a detour, whose library may have been unloaded. */
static int detour_read(struct agent *agent, const struct agent_detour *detour)
{
	return detour_is_loaded(agent, detour) ? site_read(agent, detour->site, detour->original)
					       : -1;
}

#define for_each_detour(agent, detour)                                     \
	for (const struct agent_detour *detour = (agent)->control.detours; \
	     detour < (agent)->control.detours + (agent)->control.detour_count; detour++)

static const struct agent_detour *detour_of(const struct agent *agent, uint64_t function,
					    uint64_t inode)
{
	for_each_detour(agent, detour) if (detour->function == function &&
					   detour->inode == inode) return detour;
	return NULL;
}

/* A page is noted before it is mapped, so the note alone does not make it ours. */
static bool page_is_ours(const struct agent *agent, uint64_t page)
{
	bool noted = false;
	for (size_t i = 0; i < agent->control.page_count; i++)
		noted |= agent->control.pages[i] == page;
	vec_for_each(inject_maps(agent->inject), mapping)
		if (noted && page >= mapping->start && page < mapping->end)
			return mapping->prot == (PROT_READ | PROT_EXEC) && !*mapping->path;
	return false;
}

static uint64_t page_of(uint64_t address)
{
	return address & -(uint64_t)getpagesize();
}

#define for_each_page(page, landing)                                                \
	for (uint64_t page = page_of(landing); page < (landing) + DETOUR_JUMP_SIZE; \
	     page += (uint64_t)getpagesize())

static bool landing_is_free(const struct agent *agent, uint64_t landing)
{
	for_each_detour(agent,
			detour) if (MAX(detour->landing, landing) - MIN(detour->landing, landing) <
				    DETOUR_JUMP_SIZE) return false;
	for_each_page(page,
		      landing) if (!page_is_ours(agent, page) &&
				   !inject_range_is_free(agent->inject, page,
							 (uint64_t)getpagesize())) return false;
	return landing < landing + DETOUR_JUMP_SIZE;
}

static struct tracer_error *landing_map(struct agent *agent, uint64_t landing)
{
	struct agent_control *control = &agent->control;
	for_each_page(page, landing)
	{
		if (page_is_ours(agent, page))
			continue;
		if (control->page_count == AGENT_PAGE_LIMIT)
			return tracer_error_create(-E2BIG,
						   "its allocators have too many functions");
		control->pages[control->page_count++] = page;
		TRY(CONTROL_WRITE(agent, pages[control->page_count - 1]));
		TRY(CONTROL_WRITE(agent, page_count));
		struct tracer_error *err = inject_map(agent->inject, page, (uint64_t)getpagesize(),
						      PROT_READ | PROT_EXEC, NULL);
		if (err) {
			control->page_count--;
			tracer_error_destroy(CONTROL_WRITE(agent, page_count));
			return err;
		}
	}
	return NULL;
}

/* There, a landing would be the end of what brk() can give; allocators then turn to mmap(). */
static bool is_above_brk(const struct agent *agent, uint64_t address)
{
	const struct inject_mapping *heap = inject_maps_find(agent->inject, "[heap]");
	return heap && address - heap->end < 4 * GIB;
}

static const uint8_t *site_original(const struct plan *plan, const struct detour_site *site)
{
	return plan->function.code.data + (site->address - plan->function.address);
}

static const struct detour_site *site_choose(struct agent *agent, const struct plan *plan)
{
	const struct detour_site *best = NULL;
	for (const struct detour_site *site = plan->sites; site < plan->sites + plan->site_count;
	     site++) {
		const uint8_t *original = site_original(plan, site);
		if (!landing_is_free(agent, site->landing) ||
		    site_read(agent, site->address, original) != *original)
			continue;
		if (!is_above_brk(agent, site->landing))
			return site;
		if (!best || site->landing > best->landing)
			best = site;
	}
	return best;
}

static struct tracer_error *no_detour(const struct entry_point *entry)
{
	return tracer_error_create(-ENOTSUP, "there is no safe place for a jump in its %s",
				   entry->name);
}

static struct tracer_error *detour_build(struct builder *builder, const struct plan *plan,
					 uint64_t address)
{
	struct agent *agent = builder->agent;
	const struct entry_point *entry = plan->entry;
	const struct detour_site *site = site_choose(agent, plan);
	scoped(buf_deinit) struct buf code = { 0 };
	scoped(buf_deinit) struct buf jump = { 0 };
	if (!site || agent->control.detour_count == AGENT_DETOUR_LIMIT ||
	    !detour_put(&code, address, &plan->function, site->address,
			image_symbol(agent, hook_names[entry->kind.like]),
			builder->object->bias + entry->nothrow) ||
	    code.size > DETOUR_CODE_LIMIT)
		return no_detour(entry);
	detour_put_jump(&jump, site->landing, address);
	if (code.failed || jump.failed)
		return tracer_error_nomem();
	TRY(landing_map(agent, site->landing));
	TRY(inject_write(agent->inject, address, code.data, code.size));
	TRY(inject_write(agent->inject, site->landing, jump.data, jump.size));

	struct agent_detour *detour = &agent->control.detours[agent->control.detour_count++];
	*detour = (struct agent_detour){ plan->function.address, builder->object->inode,
					 site->address, site->landing };
	memcpy(detour->original, site_original(plan, site), sizeof(detour->original));
	TRY(control_write(agent, detour, sizeof(*detour)));
	return CONTROL_WRITE(agent, detour_count);
}

static struct tracer_error *batch_build(struct inject *inject, void *arg)
{
	struct builder *builder = arg;
	if (!builder->room)
		TRY(inject_map_near(inject, builder->object->start,
				    builder->plans.count * DETOUR_CODE_LIMIT, PROT_READ | PROT_EXEC,
				    &builder->room));
	for (size_t i = 0; i < DETOURS_PER_PAUSE && builder->done < builder->plans.count; i++) {
		TRY(detour_build(builder, &builder->plans.items[builder->done],
				 builder->room + builder->done * DETOUR_CODE_LIMIT));
		builder->done++;
	}
	return NULL;
}

static struct tracer_error *plans_make(struct builder *builder)
{
	const struct loaded_object *object = builder->object;
	vec_for_each(&object->file->entry_points, entry) {
		if (detour_of(builder->agent, object->bias + entry->address, object->inode))
			continue;
		struct plan plan = { entry };
		plan.function = (struct detour_function){
			.code = object_code(object->file, entry->address,
					    entry->size + CODE_OVERRUN),
			.address = object->bias + entry->address,
			.size = entry->size,
			.argument_count = entry->kind.argument_count,
			.ignores_null = entry->kind.like == HEAP_LIKE_FREE,
		};
		plan.site_count = detour_sites(&plan.function, plan.sites);
		if (!site_choose(builder->agent, &plan))
			return no_detour(entry);
		if (!vec_push(&builder->plans, plan))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *object_build(struct agent *agent, const struct loaded_object *object)
{
	struct builder builder = { agent, object };
	struct tracer_error *err = plans_make(&builder);
	while (!err && builder.done < builder.plans.count)
		err = inject_paused(agent->inject, INJECT_ONE_THREAD, batch_build, &builder);
	vec_deinit(&builder.plans);
	return err;
}

struct tracer_error *detours_build(struct agent *agent)
{
	vec_for_each(&agent->objects, object) {
		if (!object->file->entry_points.count)
			continue;
		TRY(inject_maps_reload(agent->inject));
		TRY(object_build(agent, object));
	}
	return NULL;
}

/* A probe on the function's return would take the place of the caller in every stack. */
static struct tracer_error *detour_check_entry(struct agent *agent,
					       const struct agent_detour *detour)
{
	uint8_t first = 0;
	if (detour_is_loaded(agent, detour))
		TRY(inject_read(agent->inject, detour->function, &first, 1));
	return first == DETOUR_BREAKPOINT
		       ? tracer_error_create(-EBUSY, "its allocator has a uprobe or a breakpoint")
		       : NULL;
}

struct tracer_error *detours_open(struct agent *agent)
{
	static const uint8_t opcode = DETOUR_OPCODE;
	for_each_detour(agent, detour) TRY(detour_check_entry(agent, detour));
	for_each_detour(agent, detour)
	{
		int first = detour_read(agent, detour);
		if (first == *detour->original)
			TRY(inject_write(agent->inject, detour->site, &opcode, 1));
		else if (first != opcode && detour_is_loaded(agent, detour))
			return tracer_error_create(-EBUSY, "its allocator has a probe or a patch");
	}
	return NULL;
}

bool detours_are_open(struct agent *agent)
{
	for_each_detour(agent,
			detour) if (detour_is_loaded(agent, detour) &&
				    detour_read(agent, detour) != DETOUR_OPCODE) return false;
	return true;
}

void detours_close(struct agent *agent)
{
	for_each_detour(agent, detour) if (detour_read(agent, detour) == DETOUR_OPCODE)
		tracer_error_destroy(
			inject_write(agent->inject, detour->site, detour->original, 1));
}
