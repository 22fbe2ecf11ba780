/* Loading and attaching the BPF programs, and marking the first targets. */
#include <bpf/bpf.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/buf.h"
#include "base/cursor.h"
#include "collector/bpf_options.h"
#include "collector/loader.h"
#include "collector/preemption.h"
#include "collector/state.h"
#include "tracer.skel.h"

#define FEW_PROCESSES 4 /* Setting up an iterator costs as much as passing a hundred tasks. */

static struct tracer_error *identify_cgroup(int fd, __u64 *ret)
{
	struct statfs filesystem;
	struct stat status;
	if (fstatfs(fd, &filesystem) < 0 || fstat(fd, &status) < 0)
		return tracer_error_create(errno, "examine the cgroup");
	if (filesystem.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode))
		return tracer_error_create(-EINVAL, "that is no cgroup v2 directory: see `findmnt "
						    "-t cgroup2` for where they are");
	*ret = status.st_ino;
	return NULL;
}

static struct tracer_error *fill_settings(struct collector *collector, struct settings *settings)
{
	const struct recording *recording = collector->recording;
	settings->all = recording->all;
	settings->no_children = recording_flag(recording, "no_children");
	settings->from_exec = recording_flag(recording, "from_exec");
	settings->restricted = recording->restricted;
	/* Only the configuration lets such a client have a whole system or cgroup. */
	settings->own_tasks_only =
		recording->restricted && !recording->all && recording->cgroup_fd < 0;
	settings->client_uid = recording->client.uid;
	settings->client_gid = recording->client.gid;
	return recording->cgroup_fd < 0
		       ? NULL
		       : identify_cgroup(recording->cgroup_fd, &settings->cgroup_id);
}

struct tracer_error *programs_open(struct collector *collector)
{
	TRY(loader_create(&collector->loader));
	struct tracer_bpf *bpf = collector->bpf = loader_skeleton(collector->loader);
	/* Until the load these are shared memory, through which a writer could change the rules. */
	if (madvise(bpf->rodata, sizeof(*bpf->rodata), MADV_DONTFORK) < 0 ||
	    madvise(bpf->bss, sizeof(*bpf->bss), MADV_DONTFORK) < 0)
		return tracer_error_create(errno, "keep the BPF settings from the writer");
	TRY(fill_settings(collector, &bpf->rodata->settings));
	bpf->rodata->settings.page_size = (__u32)getpagesize();

	struct bpf_program *program;
	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, false);
	struct bpf_program *always[] = {
		bpf->progs.learn_collector, bpf->progs.mark_targets, bpf->progs.last_usage,
		bpf->progs.on_fork,	    bpf->progs.on_rename,    bpf->progs.on_exec,
		bpf->progs.on_signal,	    bpf->progs.on_exit,
	};
	for (size_t i = 0; i < ARRAY_SIZE(always); i++)
		bpf_program__set_autoload(always[i], true);
	bpf_program__set_autoload(bpf->progs.cpu_hotplug, true);
	bpf_program__set_autoload(bpf->progs.on_exiting_switch, true);
	bpf_program__set_autoload(bpf->progs.on_cgroup_move, bpf->rodata->settings.cgroup_id);
	bpf_program__set_autoload(bpf->progs.on_cgroup_switch, bpf->rodata->settings.cgroup_id);

	const struct recording *recording = collector->recording;
	size_t listed = recording->pids.count + recording->tids.count +
			recording->descendants.count + recording->excluded.count;
	bpf_map__set_max_entries(bpf->maps.wanted, (uint32_t)listed + 1);
	return NULL;
}

static struct tracer_error *attach(struct collector *collector, struct bpf_program *program)
{
	if (!vec_reserve(&collector->links, collector->links.count + 1))
		return tracer_error_nomem();
	struct bpf_link *link = bpf_program__attach_trace(program);
	if (!link)
		return tracer_error_create(errno, "attach to %s",
					   bpf_program__section_name(program));
	collector->links.items[collector->links.count++] = link;
	return NULL;
}

static struct tracer_error *want(struct collector *collector, const uint32_t *ids, size_t count,
				 uint32_t as)
{
	int map = bpf_map__fd(collector->bpf->maps.wanted);
	for (size_t i = 0; i < count; i++) {
		uint32_t value = 0;
		bpf_map_lookup_elem(map, &ids[i], &value);
		value |= as;
		if (bpf_map_update_elem(map, &ids[i], &value, BPF_ANY) < 0)
			return tracer_error_create(errno, "list target %u", ids[i]);
	}
	return NULL;
}

struct tracer_error *programs_load(struct collector *collector)
{
	struct tracer_bpf *bpf = collector->bpf;
	const struct recording *recording = collector->recording;
	preemption_choose_programs(collector);
	TRY(loader_prepare(collector->loader));
	TRY(bpf_rings_adopt(collector));
	TRY(loader_load(collector->loader));
	TRY(bpf_rings_map(collector));
	BPF_OPTIONS(bpf_test_run_opts, run);
	if (bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.learn_collector), &run) < 0)
		return tracer_error_create(errno, "identify the pid namespace");
	TRY(want(collector, recording->pids.items, recording->pids.count, WANTED_PROCESS));
	TRY(want(collector, recording->tids.items, recording->tids.count, WANTED_THREAD));
	TRY(want(collector, recording->descendants.items, recording->descendants.count,
		 WANTED_PROCESS));
	TRY(want(collector, recording->excluded.items, recording->excluded.count, WANTED_NEVER));

	struct bpf_program *program;
	bpf_object__for_each_program(program, bpf->obj)
		if (bpf_program__autoload(program) && program != bpf->progs.on_exit &&
		    program != bpf->progs.on_exit_spare &&
		    bpf_program__expected_attach_type(program) == BPF_TRACE_RAW_TP)
			TRY(attach(collector, program));
	TRY(preemption_attach_programs(collector));
	/* These end a target, so the others on their tracepoint must run first. */
	TRY(attach(collector, bpf->progs.on_exit));
	return bpf_program__autoload(bpf->progs.on_exit_spare)
		       ? attach(collector, bpf->progs.on_exit_spare)
		       : NULL;
}

static struct tracer_error *send_records(struct collector *collector, struct bytes output)
{
	for (struct cursor cur = cursor_of(output); cursor_left(&cur);) {
		struct record header;
		cursor_read(&cur, sizeof(header), &header);
		struct bytes body = cursor_take(&cur, header.size - sizeof(header));
		if (cur.failed)
			return tracer_error_create(-EBADMSG, "an iterator wrote part of a record");
		struct record *record = collector_reserve_wait(collector, header.kind, body.size);
		if (!record) {
			collector_lost(collector, "thread", "the writer stalled: use a faster disk",
				       1);
			continue;
		}
		header.size = record->size;
		*record = header;
		memcpy(record + 1, body.data, body.size);
		targets_observe(collector, record);
	}
	return NULL;
}

DEFINE_GUARD(struct bpf_link, bpf_link__destroy)

bool collector_can_iterate(struct collector *collector, const struct bpf_program *program)
{
	return loader_is_done(collector->loader, program);
}

/* Goes through the threads of one process, or of all if pid is 0. */
static struct tracer_error *iterate(struct collector *collector, struct bpf_program *program,
				    uint32_t pid)
{
	TRY(loader_await(collector->loader, program));
	union bpf_iter_link_info which;
	memset(&which, 0, sizeof(which));
	which.task.pid = pid;
	BPF_OPTIONS(bpf_iter_attach_opts, options);
	options.link_info = &which;
	options.link_info_len = sizeof(which);
	scoped(bpf_link__destroy_pointee) struct bpf_link *link =
		bpf_program__attach_iter(program, &options);
	scoped_fd fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
	scoped(buf_deinit) struct buf output = { 0 };
	for (ssize_t got = -1; fd >= 0 && got;) {
		if (!buf_reserve(&output, 64 * KIB))
			return tracer_error_nomem();
		got = read(fd, output.data + output.size, output.capacity - output.size);
		if (got > 0)
			output.size += (size_t)got;
		else if (got < 0 && errno != EAGAIN && errno != EINTR)
			close_if_open(&fd);
	}
	if (fd < 0)
		return tracer_error_create(errno, "go through the tasks");
	return send_records(collector, buf_bytes(&output));
}

struct tracer_error *collector_iterate(struct collector *collector, struct bpf_program *program)
{
	return iterate(collector, program, 0);
}

struct tracer_error *collector_iterate_known(struct collector *collector,
					     struct bpf_program *program)
{
	uint32_t pids[FEW_PROCESSES], count = 0;
	if (collector->processes.count > FEW_PROCESSES)
		return iterate(collector, program, 0);
	map_for_each(&collector->processes, entry)
		pids[count++] = (uint32_t)entry->key;
	while (count)
		TRY(iterate(collector, program, pids[--count]));
	return NULL;
}

struct tracer_error *programs_mark_targets(struct collector *collector)
{
	collector->start_time = now_ns();
	__atomic_store_n(&collector->bpf->bss->attach_time, collector->start_time,
			 __ATOMIC_SEQ_CST);
	return collector_iterate(collector, collector->bpf->progs.mark_targets);
}

void programs_count_missed_runs(struct collector *collector)
{
	uint64_t total = collector->bpf->bss->failed_lookups;
	struct bpf_program *program;
	bpf_object__for_each_program(program, collector->bpf->obj) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);
		/* For the sampling program, see program_takes_all. An arrival is no event. */
		if (bpf_program__autoload(program) &&
		    program != collector->bpf->progs.take_sample &&
		    program != collector->bpf->progs.on_data_ready &&
		    program != collector->bpf->progs.on_tcp_segment &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			total += info.recursion_misses;
	}
	if (total <= collector->missed_runs)
		return;
	collector_lost(collector, "hook",
		       "the kernel skipped a hook that interrupted another; the events may have "
		       "been other processes'",
		       total - collector->missed_runs);
	collector->missed_runs = total;
}

void programs_detach(struct collector *collector)
{
	vec_for_each(&collector->links, link)
		bpf_link__destroy(*link);
	vec_deinit(&collector->links);
}

struct tracer_bpf *collector_bpf(const struct collector *collector)
{
	return collector->bpf;
}

bool collector_has_tracepoint(const struct collector *collector, const char *name)
{
	/* For tests: as on an older kernel. */
	const char *hidden = getenv("TRACER_HIDE_TRACEPOINT") ?: "";
	return strcmp(name, hidden) != 0 && loader_has_tracepoint(collector->loader, name);
}
