/* --call in the collector: keeps the probes that the writer plans attached. */
#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/map.h"
#include "collector/probes/probes.h"
#include "shared/record.h"
#include "symbols/finder.h"
#include "tracer.skel.h"

#define CHECK_TIMEOUT_MS 30000

struct calls {
	struct probes *probes;
	int check_channel;
	size_t file_wide_probes; /* These are never late for a child. */
	bool warned_of_late;
};

/*
 * Files that may be probed in every process. Each value is a descriptor, and each key the low half
 * of an inode number: overlayfs can put a layer's number in the other half, for stat() alone.
 */
static void candidates_deinit(struct map *candidates)
{
	map_for_each(candidates, entry)
		close((int)entry->value);
	map_deinit(candidates);
}

static void candidate_add(struct map *candidates, int fd)
{
	struct stat status;
	struct map_entry *entry = NULL;
	if (fd >= 0 && !fstat(fd, &status) && !map_find(candidates, (uint32_t)status.st_ino))
		entry = map_insert(candidates, (uint32_t)status.st_ino);
	if (entry)
		entry->value = (uint64_t)fd;
	else if (fd >= 0)
		close(fd);
}

static void candidates_drop_mapped(struct map *candidates, const char *pid)
{
	char path[300];
	snprintf(path, sizeof(path), "/proc/%s/maps", pid);
	scoped_file *maps = fopen(path, "re");
	scoped_free char *line = NULL;
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
		const char *field = strstr(line, "xp ");
		for (int i = 0; i < 3 && field; i++)
			field = strchr(field + 1, ' ');
		struct map_entry *entry =
			field ? map_find(candidates, (uint32_t)strtoull(field, NULL, 10)) : NULL;
		if (entry) {
			close((int)entry->value);
			map_remove(candidates, entry->key);
		}
	}
}

static bool is_target(const struct recording *recording, unsigned long pid)
{
	vec_for_each(&recording->pids, target)
		if (*target == pid)
			return true;
	return false;
}

static struct tracer_error *candidate_probe(struct collector *collector, struct calls *calls,
					    int fd)
{
	TRY(probes_attach_everywhere(calls->probes, fd));
	if (probes_count(calls->probes) == calls->file_wide_probes)
		return NULL;
	calls->file_wide_probes = probes_count(calls->probes);
	char link[32], path[PATH_MAX] = "", text[2 * PATH_MAX];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	snprintf(text, sizeof(text),
		 "any other process that loads %s during the recording is slowed by its probes "
		 "too; --no-children probes only the targets",
		 readlink(link, path, sizeof(path) - 1) > 0 ? path : "the traced file");
	/* Not collector_warn(): whoever reads the trace later has no use for this. */
	return message_post(collector_recording(collector)->control_fd, "warning",
			    note_fields(text));
}

/*
 * A probe that is bound to processes reaches a child only after it has run for a moment. One on the
 * file itself misses nothing, but traps everybody, so it is only for files that nobody else runs.
 */
static struct tracer_error *calls_start(struct collector *collector, void *state)
{
	struct calls *calls = state;
	const struct recording *recording = collector_recording(collector);
	if (recording->restricted || recording_flag(recording, "no_children"))
		return NULL;
	scoped(candidates_deinit) struct map candidates = { 0 };
	for (size_t i = 0; message_fd(&recording->request, "calls", i) >= 0; i++)
		candidate_add(&candidates, dup(message_fd(&recording->request, "calls", i)));
	vec_for_each(&recording->pids, pid) {
		char path[32];
		snprintf(path, sizeof(path), "/proc/%u/exe", *pid);
		candidate_add(&candidates, open_regular(path));
	}
	DIR *processes = opendir("/proc");
	if (!processes)
		return tracer_error_create(errno, "list /proc");
	for (const struct dirent *entry; candidates.count && (entry = readdir(processes));) {
		unsigned long pid = strtoul(entry->d_name, NULL, 10);
		if (pid && !is_target(recording, pid))
			candidates_drop_mapped(&candidates, entry->d_name);
	}
	closedir(processes);
	map_for_each(&candidates, entry)
		TRY(candidate_probe(collector, calls, (int)entry->value));
	return NULL;
}

static struct tracer_error *calls_prepare(struct collector *collector, void *state, bool *active)
{
	struct calls *calls = state;
	const struct recording *recording = collector_recording(collector);
	if (!(*active = json_array_size(json_object_get(recording->options, "call"))))
		return NULL;
	struct tracer_bpf *bpf = collector_bpf(collector);
	bpf->rodata->call_stacks = recording_flag(recording, "stacks");
	struct probe_spec spec = {
		.name = "calls",
		.programs = { { bpf->progs.on_call_site, false } },
		.strict = true,
	};
	TRY(collector_channel(collector, "calls-check", &calls->check_channel));
	return probes_create(collector, &spec, &calls->probes);
}

static void calls_observe(struct collector *collector, void *state,
			  const struct tracer_event *event)
{
	probes_observe(((struct calls *)state)->probes, event);
}

/* The writer has now seen every file, and knows whether each pattern matched. */
static struct tracer_error *calls_attached(struct collector *collector, void *state)
{
	struct calls *calls = state;
	TRY(probes_settle(calls->probes));
	TRY(message_post(calls->check_channel, "check", NULL));
	scoped_message answer = { 0 };
	struct pollfd ready = { .fd = calls->check_channel, .events = POLLIN };
	if (TEMP_FAILURE_RETRY(poll(&ready, 1, CHECK_TIMEOUT_MS)) <= 0)
		return tracer_error_create(-ETIMEDOUT, "the writer did not match the functions");
	TRY(message_receive(calls->check_channel, &answer));
	if (!answer.body)
		return tracer_error_create(-EPIPE, "the writer did not match the functions");
	return message_error(&answer);
}

static struct tracer_error *calls_drain(struct collector *collector, void *state)
{
	struct calls *calls = state;
	probes_drain(calls->probes);
	if (calls->warned_of_late || !probes_came_late(calls->probes) ||
	    probes_count(calls->probes) == calls->file_wide_probes)
		return NULL;
	calls->warned_of_late = true;
	collector_warn(collector, "a new process or library was probed some milliseconds after it "
				  "appeared, and its calls until then are not counted; "
				  "--call FUNCTION@/its/path probes a file beforehand");
	return NULL;
}

static void calls_deinit(struct collector *collector, void *state)
{
	probes_destroy(((struct calls *)state)->probes);
}

static const struct source_ops calls_source = {
	.name = "calls",
	.state_size = sizeof(struct calls),
	.prepare = calls_prepare,
	.start = calls_start,
	.observe = calls_observe,
	.attached = calls_attached,
	.drain = calls_drain,
	.deinit = calls_deinit,
};
REGISTER(sources, calls_source);
