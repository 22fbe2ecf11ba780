/* Any of the kernel's tracepoints, by GROUP:NAME. */
#include <fcntl.h>

#include "base/io.h"
#include "collector/bpf_options.h"
#include "collector/collector.h"
#include "collector/perf_ring.h"
#include "sys/tracefs.h"
#include "tracer.skel.h"

/* What is copied beyond the fixed fields of an entry that has strings or arrays after them. */
#define DYNAMIC_SIZE 512

struct tracepoints {
	struct tracepoint {
		const char *name;
		uint64_t id;
		struct buf format;
		struct bpf_link *link;
	} list[COUNTER_LIMIT];
	size_t count;
};

/* libtraceevent parses the format in the writer's sandbox. Root reads only its numbers. */
static uint32_t entry_size(const char *format)
{
	unsigned long size = 0;
	for (const char *field = format; (field = strstr(field, ";\toffset:"));) {
		char *end;
		unsigned long offset = strtoul(field + strlen(";\toffset:"), &end, 10);
		if (!strncmp(end, ";\tsize:", strlen(";\tsize:")))
			size = MAX(size, offset + strtoul(end + strlen(";\tsize:"), NULL, 10));
		field = end;
	}
	size += strstr(format, "_loc ") || strstr(format, "\tsize:0;") ? DYNAMIC_SIZE : 0;
	return (uint32_t)MIN(size, TRACEPOINT_SIZE_LIMIT);
}

static struct tracer_error *describe(struct tracepoint *tracepoint, int root)
{
	const char *name = tracepoint->name, *colon = strchr(name, ':');
	char path[256];
	snprintf(path, sizeof(path), "events/%.*s/%s/format", (int)(colon - name), name, colon + 1);
	/* ftrace's entries are no tracepoints, and opening one can start its function tracer. */
	bool ftrace = !strncmp(name, "ftrace:", strlen("ftrace:"));
	if (strpbrk(name, "/.") || colon == name || ftrace || faccessat(root, path, R_OK, 0) < 0)
		return tracer_error_create(
			-EINVAL, "no tracepoint is called '%s': `tracectl events` lists them",
			name);
	TRY(read_file_at(root, path, RECORD_SIZE_LIMIT / 2, &tracepoint->format));
	const char *id = strstr((char *)tracepoint->format.data, "\nID: ");
	tracepoint->id = id ? strtoull(id + strlen("\nID: "), NULL, 10) : 0;
	return NULL;
}

static struct tracer_error *tracepoints_prepare(struct collector *collector, void *state,
						bool *active)
{
	struct tracepoints *tracepoints = state;
	struct tracer_bpf *bpf = collector_bpf(collector);
	scoped_fd root = -1;
	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(collector_recording(collector)->options, "events"),
			   index, item) {
		if (!source_has("tracepoint", json_string_value(item)))
			continue;
		if (tracepoints->count == COUNTER_LIMIT)
			return tracer_error_create(-E2BIG, "-e names more than %d tracepoints",
						   COUNTER_LIMIT);
		if (root < 0)
			TRY(tracefs_open(&root));
		*active = true;
		struct tracepoint *tracepoint = &tracepoints->list[tracepoints->count++];
		tracepoint->name = json_string_value(item);
		TRY(describe(tracepoint, root));
		/* Fields hold kernel addresses and strangers' names. */
		if (!collector_recording(collector)->restricted)
			bpf->rodata->tracepoint_sizes[tracepoints->count - 1] =
				entry_size((char *)tracepoint->format.data);
	}
	return NULL;
}

static struct tracer_error *send_format(struct collector *collector, size_t index,
					const struct tracepoint *tracepoint)
{
	size_t name_size = strlen(tracepoint->name) + 1;
	struct record *record = collector_reserve_wait(collector, RAW_TRACEPOINT_FORMAT,
						       sizeof(struct raw_tracepoint) + name_size +
							       tracepoint->format.size + 1);
	if (!record)
		return tracer_error_nomem();
	struct raw_tracepoint *which = (void *)(record + 1);
	which->index = index;
	memcpy(mempcpy(which + 1, tracepoint->name, name_size), tracepoint->format.data,
	       tracepoint->format.size);
	return NULL;
}

static struct tracer_error *tracepoints_start(struct collector *collector, void *state)
{
	struct tracepoints *tracepoints = state;
	for (size_t i = 0; i < tracepoints->count; i++) {
		struct tracepoint *tracepoint = &tracepoints->list[i];
		TRY(send_format(collector, i, tracepoint));
		/* The program runs wherever the tracepoint fires, whichever task the event is on.
		 */
		struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
						.config = tracepoint->id };
		scoped_fd fd = perf_open(&attr, 0, -1, -1);
		BPF_OPTIONS(bpf_perf_event_opts, options);
		options.bpf_cookie = i;
		if (fd >= 0)
			tracepoint->link = bpf_program__attach_perf_event_opts(
				collector_bpf(collector)->progs.copy_tracepoint, fd, &options);
		if (!tracepoint->link)
			return tracer_error_create(errno, "attach to %s", tracepoint->name);
		(void)take_fd(fd); /* The link's now. */
	}
	return NULL;
}

static void tracepoints_deinit(struct collector *collector, void *state)
{
	struct tracepoints *tracepoints = state;
	for (size_t i = 0; i < tracepoints->count; i++) {
		bpf_link__destroy(tracepoints->list[i].link);
		buf_deinit(&tracepoints->list[i].format);
	}
}

static const struct source_ops tracepoints_source = {
	.name = "tracepoints",
	.state_size = sizeof(struct tracepoints),
	.prepare = tracepoints_prepare,
	.start = tracepoints_start,
	.deinit = tracepoints_deinit,
};
REGISTER(sources, tracepoints_source);
