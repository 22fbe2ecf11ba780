#include "patch/patcher.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/map_owned.h"
#include "patch/planner.h"
#include "patch/rewrite.h"
#include "patch/trampolines.h"
#include "sys/memfd.h"

#define STATUS_SIZE_LIMIT MIB
#define ROOM_TRIES 5

/* A function in a process. */
struct candidate {
	const struct patch_function *function;
	struct planned_file *file;
	uint64_t start;
	enum patch_refusal refusal;
	bool is_changed; /* It had patches before we came. */
};

/* Trampolines that the process lacks, for one mapping. */
struct addition {
	struct trampolines_spec spec;
	uint64_t size;
	int fd;
};

struct visit {
	struct patcher *patcher;
	struct inject *inject;
	struct hook hook;
	installed_tables tables;
	VEC(struct candidate) candidates;
	VEC(struct addition) additions;
	bool handles_faults;
	bool was_visited; /* By Tracer, so that the collector looks for changes. */
	uint32_t tid_offset;
};

static void visit_deinit(struct visit *visit)
{
	installed_deinit(&visit->tables);
	vec_deinit(&visit->candidates);
	vec_for_each(&visit->additions, addition) {
		vec_deinit(&addition->spec.functions);
		close_if_open(&addition->fd);
	}
	vec_deinit(&visit->additions);
}

struct planned_file *patcher_plan(struct patcher *patcher, struct inject *inject,
				  const struct inject_mapping *mapping, bool even_if_uncovered)
{
	if (mapping->prot != (PROT_READ | PROT_EXEC) || !mapping->inode ||
	    !(even_if_uncovered || call_selector_wants(&patcher->selector, mapping->path)))
		return NULL;
	scoped_fd fd = inject_mapping_open(inject, mapping);
	uint64_t key = fd < 0 ? 0 : patch_file_key(fd);
	struct planned_file *file = map_get(&patcher->planned, key);
	if (!key || file || !(file = map_get_zeroed(&patcher->planned, key, sizeof(*file))))
		return file;
	file->plan.file_key = key;
	tracer_error_destroy(patch_plan_fetch(&file->plan, &patcher->selector, fd, mapping->path));
	if (!(file->outcomes = calloc(file->plan.functions.count + 1, sizeof(*file->outcomes))))
		patch_plan_deinit(&file->plan);
	return file;
}

void patcher_deinit(struct patcher *patcher)
{
	map_for_each(&patcher->planned, entry) {
		struct planned_file *file = entry->pointer;
		if (file) {
			patch_plan_deinit(&file->plan);
			free(file->outcomes);
		}
		free(file);
	}
	map_deinit(&patcher->planned);
	call_selector_deinit(&patcher->selector);
}

/* Such a handler may look where the fault was, or unwind from there. */
static bool handles_faults(uint32_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	scoped(buf_deinit) struct buf status = { 0 };
	tracer_error_destroy(read_file_at(AT_FDCWD, path, STATUS_SIZE_LIMIT, &status));
	const char *line = status.size ? strstr((const char *)status.data, "\nSigCgt:") : NULL;
	uint64_t caught = line ? strtoull(strchr(line, ':') + 1, NULL, 16) : UINT64_MAX;
	return caught & (1 << (SIGSEGV - 1) | 1 << (SIGBUS - 1) | 1 << (SIGFPE - 1));
}

enum code_state {
	CODE_AS_IN_FILE,
	CODE_PROBED,
	CODE_ALTERED
};

/* With the padding that a patch reaches into. */
static enum code_state code_compare(struct inject *inject, const struct candidate *candidate)
{
	const struct patch_isa *isa = patch_isa_native();
	const struct patch_function *function = candidate->function;
	size_t size = function->size;
	vec_for_each(&function->windows, window)
		size = MAX(size, window->address + isa->patch_size - function->start);
	scoped_free uint8_t *present = malloc(size);
	if (!present)
		return CODE_PROBED;
	struct tracer_error *err = inject_read(inject, candidate->start, present, size);
	enum code_state state = err ? CODE_PROBED : CODE_AS_IN_FILE;
	tracer_error_destroy(err);
	for (size_t at = 0; !err && at < size && state != CODE_ALTERED; at++)
		if (present[at] != function->code.data[at])
			state = present[at] == isa->breakpoint ? CODE_PROBED : CODE_ALTERED;
	return state;
}

static struct installed_function candidate_find(const struct visit *visit,
						const struct candidate *candidate)
{
	return installed_find(&visit->tables, candidate->file->plan.file_key, candidate->start);
}

/* Patches that are in place are shared. */
static void candidate_judge(const struct visit *visit, struct candidate *candidate)
{
	enum code_state state = code_compare(visit->inject, candidate);
	candidate->refusal = candidate->function->refusal;
	candidate->is_changed = state == CODE_ALTERED && visit->was_visited;
	if (candidate->refusal ||
	    installed_is_applied(visit->inject, candidate_find(visit, candidate)))
		return;
	if (state != CODE_AS_IN_FILE)
		candidate->refusal = REFUSED_CHANGED;
	else if (candidate->function->moves_faulting_code && visit->handles_faults)
		candidate->refusal = REFUSED_MAY_FAULT;
}

static struct tracer_error *mapping_consider(struct visit *visit,
					     const struct inject_mapping *mapping)
{
	struct planned_file *file = patcher_plan(visit->patcher, visit->inject, mapping, false);
	if (!file || !file->plan.functions.count)
		return NULL;
	if (file->plan.is_for_glibc)
		visit->tid_offset = patch_isa_native()->glibc_tid_offset;
	if (!vec_push(&visit->additions, (struct addition){ { &file->plan }, .fd = -1 }))
		return tracer_error_nomem();
	struct trampolines_spec *spec = &visit->additions.items[visit->additions.count - 1].spec;
	vec_for_each(&file->plan.functions, function) {
		uint64_t start = mapping->start + function->offset - mapping->offset;
		struct candidate candidate = { function, file, start };
		if (start < mapping->start || start + function->size > mapping->end)
			continue;
		candidate_judge(visit, &candidate);
		spec->bias = start - function->start;
		spec->address = spec->hook = mapping->start;
		if (!vec_push(&visit->candidates, candidate) ||
		    (!candidate.refusal && !candidate_find(visit, &candidate).entry &&
		     !vec_push(&spec->functions, function)))
			return tracer_error_nomem();
	}
	visit->additions.count -= !spec->functions.count;
	return NULL;
}

static struct tracer_error *session_begin(struct inject *inject, void *arg)
{
	struct visit *visit = arg;
	return hook_join(inject, visit->patcher->files, visit->tid_offset, &visit->hook);
}

static struct tracer_error *room_take(struct inject *inject, void *arg)
{
	struct addition *addition = arg;
	return inject_map_near(inject, addition->spec.address, addition->size, PROT_NONE,
			       &addition->spec.address);
}

/* The process may take a place between our seeing it free and asking for it. */
static struct tracer_error *room_reserve(struct inject *inject, struct addition *addition)
{
	for (int tries = 1;; tries++) {
		TRY(inject_maps_reload(inject));
		struct tracer_error *err =
			inject_paused(inject, INJECT_ONE_THREAD, room_take, addition);
		if (!err || tracer_error_errno(err) != EEXIST || tries == ROOM_TRIES)
			return err;
		tracer_error_destroy(err);
	}
}

static struct tracer_error *additions_map(struct inject *inject, void *arg)
{
	const struct visit *visit = arg;
	vec_for_each(&visit->additions, addition) {
		struct inject_file file = { addition->fd, PROT_READ | PROT_EXEC,
					    MAP_PRIVATE | MAP_FIXED, addition->spec.address,
					    addition->size };
		TRY(inject_map_files(inject, &file, 1));
	}
	return NULL;
}

/* Trampolines are made between two pauses, since the first tells where they will be. */
static struct tracer_error *trampolines_install(struct visit *visit)
{
	if (!(visit->hook.own & visit->hook.live))
		TRY(inject_paused(visit->inject, INJECT_ONE_THREAD, session_begin, visit));
	vec_for_each(&visit->additions, addition) {
		scoped(buf_deinit) struct buf trial = { 0 }, file = { 0 };
		TRY(trampolines_make(&addition->spec, &trial));
		addition->size = trial.size;
		TRY(room_reserve(visit->inject, addition));
		addition->spec.hook = visit->hook.entry;
		TRY(trampolines_make(&addition->spec, &file));
		TRY(memfd_create_sealed(TRAMPOLINES_NAME, buf_bytes(&file), &addition->fd));
	}
	if (visit->additions.count)
		TRY(inject_paused(visit->inject, INJECT_ONE_THREAD, additions_map, visit));
	TRY(inject_maps_reload(visit->inject));
	return installed_read(visit->inject, visit->hook.entry, &visit->tables);
}

/* Drops the listeners that are not live, and the patches that are left with none. */
static struct tracer_error *tables_tidy(struct inject *inject, const installed_tables *tables,
					unsigned live, bool is_held)
{
	scoped_vec rewrites idle = { 0 };
	vec_for_each(tables, installed) {
		for (size_t i = 0; i < installed->table.header->function_count; i++) {
			struct installed_function function = installed_at(&installed->table, i);
			unsigned listeners = 0;
			for (size_t site = 0; site < function.entry->site_count; site++)
				listeners |= function.sites[site].listeners &= live;
			if (!listeners && installed_is_applied(inject, function) &&
			    !vec_push(&idle, (struct rewrite){ function }))
				return tracer_error_nomem();
		}
	}
	TRY(installed_store(inject, tables));
	return patches_remove(inject, &idle, is_held);
}

/* False if its trampolines were made for other sites. */
static bool sites_listen(const struct patch_function *planned, struct installed_function function,
			 unsigned own)
{
	if (!function.entry || function.entry->site_count != planned->sites.count)
		return false;
	for (size_t i = 0; i < planned->sites.count; i++) {
		if (function.sites[i].key != planned->sites.items[i].key)
			return false;
		function.sites[i].listeners |= planned->sites.items[i].is_wanted ? own : 0;
	}
	return true;
}

static bool is_whole(struct inject *inject, struct installed_function function)
{
	for (size_t i = 0; i < function.entry->window_count; i++)
		if (!window_holds(inject, &function.windows[i], function.windows[i].patch))
			return false;
	return true;
}

/* Each counts as refused until it is patched. */
static struct tracer_error *candidates_patch(struct visit *visit)
{
	scoped_vec rewrites list = { 0 };
	vec_for_each(&visit->candidates, candidate) {
		struct installed_function function = candidate_find(visit, candidate);
		if (candidate->refusal != REFUSED_PROCESS)
			continue;
		if (!sites_listen(candidate->function, function, visit->hook.own))
			candidate->refusal = REFUSED_CHANGED;
		else if (is_whole(visit->inject, function))
			candidate->refusal = PATCH_POSSIBLE;
		else if (!vec_push(&list, (struct rewrite){ function, &candidate->refusal }))
			return tracer_error_nomem();
	}
	TRY(installed_store(visit->inject, &visit->tables));
	return patches_apply(visit->inject, &list);
}

static struct tracer_error *visit_run(struct visit *visit)
{
	struct inject *inject = visit->inject;
	const struct patch_isa *isa = patch_isa_native();
	TRY(hook_find(inject, visit->patcher->files, &visit->hook));
	TRY(installed_read(inject, visit->hook.entry, &visit->tables));
	/* What a killed recording has left. */
	tracer_error_destroy(tables_tidy(inject, &visit->tables, visit->hook.live, false));
	visit->was_visited = inject_maps_find(inject, OWN_MAPPING_PREFIX);
	visit->handles_faults =
		visit->patcher->expects_handlers || handles_faults(inject_pid(inject));
	vec_for_each(inject_maps(inject), mapping) {
		TRY(mapping_consider(visit, mapping));
		if (strstr(mapping->path, "/ld-linux"))
			visit->tid_offset = isa->glibc_tid_offset;
		if (strstr(mapping->path, "/ld-musl"))
			visit->tid_offset = isa->musl_tid_offset;
	}
	bool any = false;
	vec_for_each(&visit->candidates, candidate) {
		any |= !candidate->refusal;
		candidate->refusal = candidate->refusal ?: REFUSED_PROCESS;
	}
	if (!any)
		return NULL;
	TRY(trampolines_install(visit));
	return candidates_patch(visit);
}

struct tracer_error *patcher_attach(struct patcher *patcher, struct inject *inject)
{
	scoped(visit_deinit) struct visit visit = { patcher, inject };
	struct tracer_error *err = visit_run(&visit);
	patcher->longest_pause_ns = MAX(patcher->longest_pause_ns, inject_pause_ns(inject));
	if (err && tracer_error_errno(err) == ESRCH)
		return err;
	vec_for_each(&visit.candidates, candidate) {
		const struct planned_file *file = candidate->file;
		struct patch_outcome *outcome =
			&file->outcomes[candidate->function - file->plan.functions.items];
		outcome->is_untraced |= candidate->refusal && candidate->is_changed;
		/* That one process failed says nothing of the function in the others. */
		outcome->is_met |= !err || outcome->is_untraced;
		if (!err)
			outcome->refusal = outcome->refusal ?: candidate->refusal;
	}
	return err;
}

struct tracer_error *patches_detach(struct inject *inject, const struct hook_files *files,
				    bool is_held)
{
	struct hook hook;
	scoped(installed_deinit) installed_tables tables = { 0 };
	TRY(hook_find(inject, files, &hook));
	if (!hook.own)
		return NULL;
	TRY(installed_read(inject, hook.entry, &tables));
	return tables_tidy(inject, &tables, hook.live & ~hook.own, is_held);
}
