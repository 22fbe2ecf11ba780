#include "collector/probes/site_groups.h"

#include <bpf/bpf.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/map.h"
#include "base/util.h"
#include "collector/bpf_options.h"
#include "sys/procfs.h"
#include "wire/probe_sites.h"

#define KERNEL_ENOTSUPP 524
#define THREAD_PASS_LIMIT 4

static uint32_t last_number; /* Atomic. Sources share the map of cookies. */

/* A file's groups as they are made. */
struct builder {
	site_groups *groups;
	struct site_setup *setup;
	int file_fd;
	pid_t stand_in;
	size_t *refused;
};

/*
 * A process that maps the file and does nothing. An event must be open to hold a program, and the
 * kernel looks at an instruction only when it puts the breakpoint into some process.
 */
static pid_t stand_in_start(int file_fd)
{
	struct stat status;
	void *file = fstat(file_fd, &status) < 0 ? MAP_FAILED
						 : mmap(NULL, (size_t)status.st_size, PROT_READ,
							MAP_PRIVATE, file_fd, 0);
	if (file == MAP_FAILED)
		return -1;
	pid_t parent = getpid(), child = fork();
	if (!child) {
		if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent)
			pause();
		_exit(EXIT_SUCCESS);
	}
	munmap(file, (size_t)status.st_size);
	return child;
}

static void group_deinit(struct site_group *group, struct site_setup *setup)
{
	close_if_open(&group->link);
	uprobe_event_remove(&setup->events, group->number);
	vec_for_each(&group->sites, site)
		bpf_map_delete_elem(setup->cookies_fd,
				    &(__u64){ site_key(group->number, site->offset) });
	vec_deinit(&group->sites);
}

static struct tracer_error *group_open(struct builder *builder, struct site_group *group,
				       const struct probe_site *sites, size_t count)
{
	struct site_setup *setup = builder->setup;
	for (const struct probe_site *site = sites; site < sites + count; site++) {
		__u64 key = site_key(group->number, site->offset);
		if (!vec_push(&group->sites, *site))
			return tracer_error_nomem();
		if (bpf_map_update_elem(setup->cookies_fd, &key, &site->cookie, BPF_ANY) < 0)
			return tracer_error_create(errno, "note a probe's place");
		TRY(uprobe_event_add(&setup->events, group->number,
				     setup->programs[site->program].on_return, builder->file_fd,
				     site->offset, site->semaphore));
	}
	TRY(uprobe_event_id(&setup->events, group->number, &group->id));
	scoped_fd event = uprobe_event_open(group->id, (uint32_t)builder->stand_in, false);
	BPF_OPTIONS(bpf_link_create_opts, options);
	options.perf_event.bpf_cookie = group->number;
	if (event >= 0)
		group->link = bpf_link_create(setup->programs[sites->program].fd, event,
					      BPF_PERF_EVENT, &options);
	return group->link < 0 ? tracer_error_create(errno, "attach uprobes") : NULL;
}

static struct tracer_error *group_add(struct builder *builder, const struct probe_site *sites,
				      size_t count)
{
	struct site_group group = { __atomic_add_fetch(&last_number, 1, __ATOMIC_RELAXED),
				    .link = -1 };
	struct tracer_error *err = group_open(builder, &group, sites, count);
	if (!err && vec_push(builder->groups, group))
		return NULL;
	group_deinit(&group, builder->setup);
	int errnum = err ? tracer_error_errno(err) : ENOMEM;
	if (errnum != KERNEL_ENOTSUPP && errnum != EOPNOTSUPP && errnum != ENOEXEC)
		return err ?: tracer_error_nomem();
	/* One instruction that cannot be probed fails its whole event. */
	tracer_error_destroy(err);
	if (count == 1) {
		++*builder->refused;
		return NULL;
	}
	TRY(group_add(builder, sites, count / 2));
	return group_add(builder, sites + count / 2, count - count / 2);
}

static struct tracer_error *program_add(struct builder *builder, const probe_plan *plan,
					unsigned program)
{
	scoped_vec probe_plan left = { 0 };
	scoped_vec probe_plan chosen = { 0 };
	if (!vec_reserve(&left, plan->count) || !vec_reserve(&chosen, plan->count))
		return tracer_error_nomem();
	vec_for_each(plan, site)
		if (site->program == program)
			left.items[left.count++] = *site;
	while (left.count) {
		bool taken[SITE_PLACE_COUNT] = { 0 };
		size_t kept = chosen.count = 0;
		vec_for_each(&left, site) {
			if (taken[site->offset % SITE_PLACE_COUNT])
				left.items[kept++] = *site;
			else
				chosen.items[chosen.count++] = *site;
			taken[site->offset % SITE_PLACE_COUNT] = true;
		}
		left.count = kept;
		TRY(group_add(builder, chosen.items, chosen.count));
	}
	return NULL;
}

struct tracer_error *site_groups_init(site_groups *groups, struct site_setup *setup, int file_fd,
				      const probe_plan *plan, size_t *refused)
{
	struct builder builder = { groups, setup, file_fd, stand_in_start(file_fd), refused };
	if (builder.stand_in < 0)
		return tracer_error_create(errno, "start a process to try the probes in");
	struct tracer_error *err = NULL;
	uprobe_events_hold(&setup->events, true);
	for (unsigned program = 0; program < PROBE_PROGRAM_LIMIT && !err; program++)
		err = program_add(&builder, plan, program);
	uprobe_events_hold(&setup->events, false);
	kill(builder.stand_in, SIGKILL);
	waitpid(builder.stand_in, NULL, 0);
	return err;
}

void site_groups_deinit(site_groups *groups, struct site_setup *setup)
{
	vec_for_each(groups, group)
		group_deinit(group, setup);
	vec_deinit(groups);
}

static struct tracer_error *thread_bind(const site_groups *groups, const struct site_setup *setup,
					uint32_t tid, descriptors *fds)
{
	if (!vec_reserve(fds, fds->count + groups->count + 1))
		return tracer_error_nomem();
	int anchor = tid && groups->count ? uprobe_event_anchor(tid) : -1;
	if (anchor >= 0)
		fds->items[fds->count++] = anchor;
	vec_for_each(groups, group) {
		int fd = uprobe_event_open(group->id, tid, setup->threads_only);
		if (fd < 0)
			return errno == ESRCH ? NULL
					      : tracer_error_create(errno, "probe thread %u", tid);
		fds->items[fds->count++] = fd;
	}
	return NULL;
}

/* Every thread is bound, since any may fork, or be the last that is left. */
struct tracer_error *site_groups_bind(const site_groups *groups, const struct site_setup *setup,
				      uint32_t pid, descriptors *fds)
{
	if (!pid)
		return thread_bind(groups, setup, 0, fds);
	scoped(map_deinit) struct map bound = { 0 };
	for (size_t pass = 0, known = SIZE_MAX; pass < THREAD_PASS_LIMIT && known != bound.count;
	     pass++) {
		known = bound.count;
		scoped_vec struct id_list threads = { 0 };
		TRY(procfs_threads(pid, &threads));
		vec_for_each(&threads.ids, tid) {
			struct map_entry *entry = map_insert(&bound, *tid);
			if (!entry)
				return tracer_error_nomem();
			if (!entry->value++)
				TRY(thread_bind(groups, setup, *tid, fds));
		}
	}
	return NULL;
}
