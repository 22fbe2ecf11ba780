/* Gives each of an allocator's functions a detour (detour.h) to the hook of its kind. */
#include <sys/mman.h>

#include "agent/state.h"
#include "detour.h"

#define CODE_OVERRUN 32
#define MAPPINGS_PER_PAUSE 16
#define BUILD_TRIES 4

static const char *const hook_names[] = {
	[HEAP_LIKE_MALLOC] = "agent_malloc",
	[HEAP_LIKE_CALLOC] = "agent_calloc",
	[HEAP_LIKE_REALLOC] = "agent_realloc",
	[HEAP_LIKE_POSIX_MEMALIGN] = "agent_posix_memalign",
	[HEAP_LIKE_MEMALIGN] = "agent_memalign",
	[HEAP_LIKE_NEW] = "agent_new",
	[HEAP_LIKE_FREE] = "agent_free",
};

static const char *hook_name(const struct entry_point *entry)
{
	return entry->is_innermost && entry->kind.argument_count == 1
		       ? "agent_innermost_malloc"
		       : hook_names[entry->kind.like];
}

struct plan {
	const struct entry_point *entry;
	struct detour_function function;
	struct detour_site site;
};

/* The detours that one object lacks. */
struct builder {
	struct agent *agent;
	const struct loaded_object *object;
	VEC(struct plan) plans;
	VEC(struct inject_file) mappings; /* The room for their code, then the landings' pages. */
	size_t mapped;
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
	const struct inject_mapping *mapping = inject_maps_at(agent->inject, detour->site);
	return mapping && mapping->inode == detour->inode;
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
	for_each_detour(agent, detour)
		if (detour->function == function && detour->inode == inode)
			return detour;
	return NULL;
}

static uint64_t blank_offset(const struct agent *agent)
{
	return image_symbol(agent, "agent_detour") - agent->base;
}

/* Landings may share a page. The rooms for code are mapped from further on in the file. */
static bool page_is_for_landings(const struct agent *agent, uint64_t page)
{
	const struct inject_mapping *mapping = inject_maps_at(agent->inject, page);
	return mapping && image_is_mapped_by(agent, mapping) && mapping->start == page &&
	       mapping->offset == blank_offset(agent);
}

static uint64_t page_of(uint64_t address)
{
	return address & -(uint64_t)getpagesize();
}

#define for_each_page(page, landing)                                                \
	for (uint64_t page = page_of(landing); page < (landing) + DETOUR_JUMP_SIZE; \
	     page += (uint64_t)getpagesize())

static bool landings_overlap(uint64_t left, uint64_t right)
{
	return MAX(left, right) - MIN(left, right) < DETOUR_JUMP_SIZE;
}

static bool landing_is_free(const struct builder *builder, uint64_t landing)
{
	const struct agent *agent = builder->agent;
	for_each_detour(agent, detour)
		if (landings_overlap(detour->landing, landing))
			return false;
	vec_for_each(&builder->plans, plan)
		if (landings_overlap(plan->site.landing, landing))
			return false;
	for_each_page(page, landing)
		if (!page_is_for_landings(agent, page) &&
		    !inject_range_is_free(agent->inject, page, (uint64_t)getpagesize()))
			return false;
	return landing < landing + DETOUR_JUMP_SIZE;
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

static bool site_choose(const struct builder *builder, struct plan *plan)
{
	struct detour_site sites[DETOUR_SITE_LIMIT];
	size_t count = detour_sites(&plan->function, sites);
	for (const struct detour_site *site = sites; site < sites + count; site++) {
		const uint8_t *original = site_original(plan, site);
		if (!landing_is_free(builder, site->landing) ||
		    site_read(builder->agent, site->address, original) != *original)
			continue;
		bool is_last_resort = is_above_brk(builder->agent, site->landing);
		if (!is_last_resort || site->landing > plan->site.landing)
			plan->site = *site;
		if (!is_last_resort)
			break;
	}
	return plan->site.address;
}

static struct tracer_error *no_detour(const struct entry_point *entry)
{
	return tracer_error_create(-ENOTSUP, "there is no safe place for a jump in its %s",
				   entry->name);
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
		if (!site_choose(builder, &plan))
			return no_detour(entry);
		if (!vec_push(&builder->plans, plan))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *mappings_plan(struct builder *builder)
{
	const struct agent *agent = builder->agent;
	uint64_t page_size = (uint64_t)getpagesize();
	struct inject_file blank = { agent->recording->image.fd, PROT_READ | PROT_EXEC,
				     MAP_PRIVATE | MAP_FIXED };
	blank.size = ALIGN_UP(builder->plans.count * DETOUR_CODE_LIMIT, page_size);
	blank.offset = blank_offset(agent) + page_size;
	if (blank.size > AGENT_DETOUR_ROOM - page_size ||
	    agent->control.detour_count + builder->plans.count > AGENT_DETOUR_LIMIT)
		return tracer_error_create(-E2BIG, "its allocators have too many functions");
	bool stored = vec_push(&builder->mappings, blank);

	blank.flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE;
	blank.size = page_size;
	blank.offset = blank_offset(agent);
	vec_for_each(&builder->plans, plan) {
		for_each_page(page, plan->site.landing) {
			bool has_it = page_is_for_landings(agent, page);
			vec_for_each(&builder->mappings, earlier)
				has_it |= earlier->address == page;
			blank.address = page;
			stored &= has_it || vec_push(&builder->mappings, blank);
		}
	}
	return stored ? NULL : tracer_error_nomem();
}

static struct tracer_error *mappings_make(struct inject *inject, void *arg)
{
	struct builder *builder = arg;
	struct inject_file *next = builder->mappings.items + builder->mapped;
	if (!builder->mapped)
		TRY(inject_map_near(inject, builder->object->start, next->size, PROT_NONE,
				    &next->address));
	size_t count = MIN(builder->mappings.count - builder->mapped, MAPPINGS_PER_PAUSE);
	builder->mapped += count;
	return inject_map_files(inject, next, count);
}

static struct tracer_error *detour_write(struct builder *builder, const struct plan *plan,
					 uint64_t address)
{
	struct agent *agent = builder->agent;
	const struct detour_site *site = &plan->site;
	scoped(buf_deinit) struct buf code = { 0 };
	scoped(buf_deinit) struct buf jump = { 0 };
	if (!detour_put(&code, address, &plan->function, site->address,
			image_symbol(agent, hook_name(plan->entry)),
			builder->object->bias + plan->entry->nothrow) ||
	    code.size > DETOUR_CODE_LIMIT)
		return no_detour(plan->entry);
	detour_put_jump(&jump, site->landing, address);
	if (code.failed || jump.failed)
		return tracer_error_nomem();
	TRY(inject_write(agent->inject, address, code.data, code.size));
	TRY(inject_write(agent->inject, site->landing, jump.data, jump.size));

	struct agent_detour *detour = &agent->control.detours[agent->control.detour_count++];
	*detour = (struct agent_detour){ plan->function.address, builder->object->inode,
					 site->address, site->landing };
	memcpy(detour->original, site_original(plan, site), sizeof(detour->original));
	TRY(control_write(agent, detour, sizeof(*detour)));
	return CONTROL_WRITE(agent, detour_count);
}

static void builder_deinit(struct builder *builder)
{
	vec_deinit(&builder->plans);
	vec_deinit(&builder->mappings);
}

static struct tracer_error *object_build(struct agent *agent, const struct loaded_object *object)
{
	scoped(builder_deinit) struct builder builder = { agent, object };
	TRY(inject_maps_reload(agent->inject));
	TRY(plans_make(&builder));
	if (!builder.plans.count)
		return NULL;
	TRY(mappings_plan(&builder));
	while (builder.mapped < builder.mappings.count)
		TRY(inject_paused(agent->inject, INJECT_ONE_THREAD, mappings_make, &builder));
	for (size_t i = 0; i < builder.plans.count; i++)
		TRY(detour_write(&builder, &builder.plans.items[i],
				 builder.mappings.items[0].address + i * DETOUR_CODE_LIMIT));
	return NULL;
}

struct tracer_error *detours_build(struct agent *agent)
{
	vec_for_each(&agent->objects, object) {
		struct tracer_error *err =
			object->file->entry_points.count ? object_build(agent, object) : NULL;
		/* The process may have mapped something of its own where we meant to. */
		for (int tries = 1; err && tracer_error_errno(err) == EEXIST && tries < BUILD_TRIES;
		     tries++) {
			tracer_error_destroy(err);
			err = object_build(agent, object);
		}
		TRY(err);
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
	for_each_detour(agent, detour)
		TRY(detour_check_entry(agent, detour));
	for_each_detour(agent, detour) {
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
	for_each_detour(agent, detour)
		if (detour_is_loaded(agent, detour) && detour_read(agent, detour) != DETOUR_OPCODE)
			return false;
	return true;
}

void detours_close(struct agent *agent)
{
	for_each_detour(agent, detour)
		if (detour_read(agent, detour) == DETOUR_OPCODE)
			tracer_error_destroy(
				inject_write(agent->inject, detour->site, detour->original, 1));
}
