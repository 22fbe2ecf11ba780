/*
 * The processes below those of -p. One that is born after this look counts as its nearest listed
 * ancestor does (bpf/targets.bpf.c), so none falls between the look and the attach.
 */
#include "base/map.h"
#include "server/server.h"
#include "shared/access.h"
#include "sys/procfs.h"

enum kinship {
	KINSHIP_UNKNOWN,
	KINSHIP_STRANGER,
	KINSHIP_TARGET,
	KINSHIP_DESCENDANT,
};

struct family {
	struct map parents; /* From each pid to its parent's. */
	struct map kinships;
};

static void family_deinit(struct family *family)
{
	map_deinit(&family->parents);
	map_deinit(&family->kinships);
}

static uint64_t value_of(const struct map *map, uint64_t key)
{
	const struct map_entry *entry = map_find(map, key);
	return entry ? entry->value : 0;
}

static struct tracer_error *value_set(struct map *map, uint64_t key, uint64_t value)
{
	struct map_entry *entry = map_insert(map, key);
	if (!entry)
		return tracer_error_nomem();
	entry->value = value;
	return NULL;
}

/* Settles the process and its ancestors. Pids that were reused during the look can make a loop. */
static struct tracer_error *family_settle(struct family *family, uint64_t pid)
{
	uint64_t top = pid;
	size_t steps = 0;
	for (; top && !value_of(&family->kinships, top) && steps <= family->parents.count; steps++)
		top = value_of(&family->parents, top);
	bool below = value_of(&family->kinships, top) >= KINSHIP_TARGET;
	for (; steps--; pid = value_of(&family->parents, pid))
		TRY(value_set(&family->kinships, pid,
			      below ? KINSHIP_DESCENDANT : KINSHIP_STRANGER));
	return NULL;
}

static struct tracer_error *family_read(struct family *family, struct recording *recording,
					uint32_t client)
{
	/* A shell's descendants include the client, and perhaps the daemon. */
	uint32_t recorders[] = { client, (uint32_t)getppid() };
	for (size_t i = 0; i < ARRAY_SIZE(recorders); i++)
		TRY(value_set(&family->kinships, recorders[i], KINSHIP_STRANGER));
	vec_for_each(&recording->pids, pid)
		TRY(value_set(&family->kinships, *pid, KINSHIP_TARGET));
	for (size_t i = 0; i < ARRAY_SIZE(recorders); i++)
		if (recorders[i] && value_of(&family->kinships, recorders[i]) == KINSHIP_STRANGER &&
		    !vec_push(&recording->excluded, recorders[i]))
			return tracer_error_nomem();

	scoped_vec struct id_list all = { 0 };
	TRY(procfs_processes(&all));
	vec_for_each(&all.ids, pid)
		TRY(value_set(&family->parents, *pid, procfs_parent(*pid)));
	vec_for_each(&all.ids, pid)
		TRY(family_settle(family, *pid));
	return NULL;
}

struct tracer_error *descendants_find(struct recording *recording, pid_t client)
{
	if (!recording->pids.count || recording_flag(recording, "no_children") ||
	    recording_flag(recording, "from_exec"))
		return NULL;
	scoped(family_deinit) struct family family = { 0 };
	TRY(family_read(&family, recording, (uint32_t)client));
	size_t refused = 0;
	map_for_each(&family.kinships, entry) {
		uint32_t pid = (uint32_t)entry->key;
		if (entry->value != KINSHIP_DESCENDANT || pid == (uint32_t)getpid())
			continue;
		struct tracer_error *err = access_check_task(recording, pid);
		int errnum = err ? tracer_error_errno(err) : 0;
		if (errnum && errnum != EPERM && errnum != ESRCH)
			return err;
		tracer_error_destroy(err);
		refused += errnum == EPERM;
		if (errnum ? !vec_push(&recording->excluded, pid)
			   : !vec_push(&recording->descendants, pid))
			return tracer_error_nomem();
	}
	if (!refused)
		return NULL;
	return recording_warn(recording,
			      "%zu child process%s left out for lack of permission; use sudo",
			      refused, refused > 1 ? "es are" : " is");
}
