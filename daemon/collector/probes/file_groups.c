#include "collector/probes/file_groups.h"

#include "base/util.h"
#include "collector/probes/changed_code.h"

/* Of the file's sites, in the order of its plan. */
struct survey {
	bool *changed;
	struct map by_offset; /* Those that are changed. */
};

static void survey_deinit(struct survey *survey)
{
	free(survey->changed);
	map_deinit(&survey->by_offset);
}

static struct tracer_error *survey_make(struct survey *survey, const struct probed_file *file,
					uint32_t pid)
{
	scoped_vec struct id_list pids = { 0 };
	if (!(survey->changed = calloc(file->plan.count, sizeof(bool))) ||
	    (pid && !vec_push(&pids.ids, pid)))
		return tracer_error_nomem();
	if (!pid)
		TRY(procfs_processes(&pids));
	vec_for_each(&pids.ids, each)
		changed_sites_find(file->fd, &file->plan, *each, survey->changed);
	for (size_t i = 0; i < file->plan.count; i++)
		if (survey->changed[i] &&
		    !map_insert(&survey->by_offset, file->plan.items[i].offset))
			return tracer_error_nomem();
	return NULL;
}

/* Gives two sites the same class if they are patched in the same targets. */
static struct tracer_error *classes_find(const struct probed_file *file, const struct map *targets,
					 uint64_t *classes)
{
	map_for_each(targets, target) {
		uint32_t pid = (uint32_t)target->key;
		if (!process_may_be_patched(pid))
			continue;
		scoped(survey_deinit) struct survey survey = { 0 };
		TRY(survey_make(&survey, file, pid));
		for (size_t i = 0; i < file->plan.count; i++)
			classes[i] += survey.changed[i] ? hash_number(pid) : 0;
	}
	return NULL;
}

/* Groups the sites from `first` on that are needed and of its class. */
static struct tracer_error *class_group(struct probed_files *files, struct probed_file *file,
					const bool *changed, const uint64_t *classes, size_t first,
					size_t *refused)
{
	scoped_vec probe_plan chosen = { 0 };
	for (size_t i = first; i < file->plan.count; i++) {
		if (file->is_grouped[i] || changed[i] || classes[i] != classes[first])
			continue;
		file->is_grouped[i] = true;
		if (!vec_push(&chosen, file->plan.items[i]))
			return tracer_error_nomem();
	}
	return site_groups_init(&file->groups, &files->setup, file->fd, &chosen, refused);
}

static struct tracer_error *needed_group(struct probed_files *files, struct probed_file *file,
					 const struct map *targets, const bool *changed)
{
	scoped_free uint64_t *classes = NULL;
	size_t refused = 0;
	for (size_t i = 0; i < file->plan.count; i++) {
		if (file->is_grouped[i] || changed[i])
			continue;
		if (!classes) {
			if (!(classes = calloc(file->plan.count, sizeof(*classes))))
				return tracer_error_nomem();
			TRY(classes_find(file, targets, classes));
		}
		TRY(class_group(files, file, changed, classes, i, &refused));
	}
	file->site_count -= refused;
	return refused ? tracer_error_create(-EOPNOTSUPP,
					     "the kernel cannot probe %zu of %zu places", refused,
					     file->plan.count)
		       : NULL;
}

struct tracer_error *file_groups_choose(struct probed_files *files, struct probed_file *file,
					const struct map *targets, uint32_t pid, site_groups *ret)
{
	scoped(survey_deinit) struct survey survey = { 0 };
	TRY(survey_make(&survey, file, pid));
	struct tracer_error *err = needed_group(files, file, targets, survey.changed);
	size_t missing = files->expects_patches ? 0 : survey.by_offset.count;
	vec_for_each(&file->groups, group) {
		size_t changed = 0;
		vec_for_each(&group->sites, site)
			changed += !!map_find(&survey.by_offset, site->offset);
		if (changed)
			missing += group->sites.count - changed;
		else if (!vec_push(ret, *group))
			err = err ?: tracer_error_nomem();
	}
	if (!err && missing)
		err = tracer_error_create(
			-EOPNOTSUPP,
			"%zu of %zu places are kept clear for another recording's "
			"patches",
			missing, file->plan.count);
	return err;
}
