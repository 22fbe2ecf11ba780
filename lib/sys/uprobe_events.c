#include "sys/uprobe_events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/util.h"
#include "sys/tracefs.h"

#define GROUP_PREFIX "tracer_"
#define NAME_FORMAT GROUP_PREFIX "%" PRIx64 "/p%" PRIu32

struct tracer_error *uprobe_events_init(struct uprobe_events *events)
{
	*events = (struct uprobe_events){ -1, -1 };
	TRY(tracefs_open(&events->root));
	/* Never with O_TRUNC, which deletes every other tool's probes. */
	events->control = openat(events->root, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (events->control < 0 || getrandom(&events->owner, sizeof(events->owner), 0) < 0)
		return tracer_error_create(errno, "probes need a kernel with CONFIG_UPROBE_EVENTS");
	return NULL;
}

void uprobe_events_deinit(struct uprobe_events *events)
{
	close_if_open(&events->control);
	close_if_open(&events->root);
}

void uprobe_events_hold(struct uprobe_events *events, bool held)
{
	flock(events->control, held ? LOCK_SH : LOCK_UN);
}

/* Not by libtracefs, whose uprobes cannot have a semaphore. */
struct tracer_error *uprobe_event_add(struct uprobe_events *events, uint32_t number, bool on_return,
				      int file_fd, uint64_t offset, uint64_t semaphore)
{
	if (dprintf(events->control,
		    "%c:" NAME_FORMAT " /proc/self/fd/%d:0x%" PRIx64 "(0x%" PRIx64 ")\n",
		    on_return ? 'r' : 'p', events->owner, number, file_fd, offset, semaphore) < 0)
		return tracer_error_create(errno, "define a uprobe");
	return NULL;
}

struct tracer_error *uprobe_event_id(struct uprobe_events *events, uint32_t number, uint64_t *ret)
{
	char path[80];
	snprintf(path, sizeof(path), "events/" NAME_FORMAT "/id", events->owner, number);
	scoped(buf_deinit) struct buf text = { 0 };
	TRY(read_file_at(events->root, path, 64, &text));
	*ret = strtoull((const char *)text.data, NULL, 10);
	return NULL;
}

void uprobe_event_remove(struct uprobe_events *events, uint32_t number)
{
	dprintf(events->control, "-:" NAME_FORMAT "\n", events->owner, number);
}

int uprobe_event_open(uint64_t id, uint32_t tid, bool threads_only)
{
	/* Its probes and its BPF program work though it never counts, and on every CPU. */
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_TRACEPOINT,
		.config = id,
		.disabled = true,
		.inherit = tid != 0,
		.inherit_thread = tid && threads_only,
	};
	return (int)syscall(SYS_perf_event_open, &attr, tid ? (pid_t)tid : -1,
			    tid ? -1 : sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
}

int uprobe_event_anchor(uint32_t tid)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = true,
	};
	return (int)syscall(SYS_perf_event_open, &attr, (pid_t)tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

void uprobe_events_sweep(void)
{
	scoped(uprobe_events_deinit) struct uprobe_events events;
	scoped(buf_deinit) struct buf list = { 0 };
	struct tracer_error *err = uprobe_events_init(&events);
	if (!err && !flock(events.control, LOCK_EX | LOCK_NB))
		err = read_file_at(events.root, "uprobe_events", GIB, &list);
	tracer_error_destroy(err);
	char *rest = err ? NULL : (char *)list.data, name[64], last[64] = "";
	/* The kernel refuses to remove those that are open. */
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (sscanf(line, "%*c:" GROUP_PREFIX "%63s", name) == 1 && strcmp(name, last) != 0)
			dprintf(events.control, "-:" GROUP_PREFIX "%s\n",
				(char *)memcpy(last, name, sizeof(last)));
}
