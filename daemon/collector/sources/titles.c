/*
 * The titles that processes give themselves. The kernel announces none, so command lines are read
 * again: soon after a fork or an exec, and then less and less often. A thread does the reading,
 * which waits whenever the process changes its memory map.
 */
#include <fcntl.h>

#include "base/map_owned.h"
#include "collector/collector.h"
#include "collector/probes/worker.h"
#include "model/title.h"

#define FIRST_DELAY (20 * MSEC)
#define LONGEST_DELAY (2 * SEC)
#define BATCH_SIZE 64
#define ARGV_SIZE_LIMIT 8192

struct followed {
	uint64_t since; /* Its fork, exec or attach. */
	uint64_t due;
	char title[TITLE_SIZE];
};

struct reading {
	uint32_t pid;
	uint64_t since;
	char title[TITLE_SIZE];
};

struct titles {
	struct map processes; /* struct followed, by pid. */
	uint64_t next_round;
	bool stopped;
	struct worker worker;
	/* The worker owns these from the moment that count is set until it sets done. */
	struct reading batch[BATCH_SIZE];
	size_t count;
	bool done;
};

static void title_read(struct reading *reading)
{
	char path[64];
	unsigned char argv[ARGV_SIZE_LIMIT];
	snprintf(path, sizeof(path), "/proc/%u/cmdline", reading->pid);
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, argv, sizeof(argv));
	bytes_to_string(command_line_title((struct bytes){ argv, (size_t)MAX(size, 0) }),
			reading->title, sizeof(reading->title));
}

static void batch_read(void *arg, void *job, bool cancelled)
{
	struct titles *titles = job;
	for (size_t i = 0; i < titles->count && !cancelled; i++)
		title_read(&titles->batch[i]);
	__atomic_store_n(&titles->done, true, __ATOMIC_RELEASE);
}

static void batch_send(struct collector *collector, struct titles *titles)
{
	for (const struct reading *reading = titles->batch; reading < titles->batch + titles->count;
	     reading++) {
		struct followed *process = map_get(&titles->processes, reading->pid);
		/* The pid may have come to stand for another program meanwhile. */
		if (!process || process->since != reading->since || !reading->title[0] ||
		    !strcmp(process->title, reading->title) ||
		    !collector_is_target(collector, reading->pid, UINT64_MAX))
			continue;
		struct tracer_event event = {
			.time = now_ns(),
			.kind = EVENT_title,
			.cpu = TRACER_NO_CPU,
			.pid = reading->pid,
			.heap = (const unsigned char *)reading->title,
			.title = { field_span(0, strlen(reading->title)) },
		};
		if (collector_emit(collector, &event, false))
			memcpy(process->title, reading->title, TITLE_SIZE);
	}
	titles->count = 0;
	titles->done = false;
}

static void batch_start(struct titles *titles, uint64_t now)
{
	map_for_each(&titles->processes, entry) {
		struct followed *process = entry->pointer;
		if (process->due > now || titles->count == BATCH_SIZE)
			continue;
		/* With more processes than the rounds can take, the same ones must not always win.
		 */
		uint64_t longest = LONGEST_DELAY * (1 + titles->processes.count / BATCH_SIZE / 10);
		process->due = now + MIN(now - process->since, longest);
		titles->batch[titles->count++] =
			(struct reading){ (uint32_t)entry->key, process->since };
	}
	if (titles->count && !worker_add(&titles->worker, titles))
		titles->count = 0;
}

static struct tracer_error *titles_drain(struct collector *collector, void *state)
{
	struct titles *titles = state;
	uint64_t now = now_ns();
	if (titles->stopped || now < titles->next_round)
		return NULL;
	titles->next_round = now + FIRST_DELAY;
	if (__atomic_load_n(&titles->done, __ATOMIC_ACQUIRE))
		batch_send(collector, titles);
	if (!titles->count)
		batch_start(titles, now);
	return NULL;
}

static void titles_observe(struct collector *collector, void *state,
			   const struct tracer_event *event)
{
	struct titles *titles = state;
	if (event->kind == EVENT_exit || event->kind == EVENT_drop) {
		if (collector_is_target(collector, event->pid, UINT64_MAX))
			return;
		free(map_get(&titles->processes, event->pid));
		map_remove(&titles->processes, event->pid);
	} else if (event->kind != EVENT_mapping && event->pid == event->tid) {
		struct followed *process =
			map_get_zeroed(&titles->processes, event->pid, sizeof(*process));
		/* At the attach, the command line is recorded anyway. */
		uint64_t delay = event->kind == EVENT_thread ? LONGEST_DELAY / 4 : FIRST_DELAY;
		if (process)
			*process = (struct followed){ event->time, event->time + delay };
	}
}

static struct tracer_error *titles_prepare(struct collector *collector, void *state, bool *active)
{
	((struct titles *)state)->worker.run = batch_read;
	*active = !recording_flag(collector_recording(collector), "no_titles");
	return NULL;
}

static void titles_stop(struct collector *collector, void *state)
{
	((struct titles *)state)->stopped = true;
}

static void titles_deinit(struct collector *collector, void *state)
{
	struct titles *titles = state;
	worker_deinit(&titles->worker);
	map_free_all(&titles->processes);
}

static const struct source_ops titles_source = {
	.name = "titles",
	.state_size = sizeof(struct titles),
	.prepare = titles_prepare,
	.observe = titles_observe,
	.drain = titles_drain,
	.stop = titles_stop,
	.deinit = titles_deinit,
};
REGISTER(sources, titles_source);
