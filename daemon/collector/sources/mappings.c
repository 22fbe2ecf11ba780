/* Mappings: new ones from perf, and from /proc those that were there before. Always on. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/cursor.h"
#include "base/io.h"
#include "base/map.h"
#include "collector/build_ids.h"
#include "collector/collector.h"
#include "shared/buffer_size.h"

#define ARGV_SIZE_LIMIT 8192
#define PERF_BUILD_ID_SIZE 20

struct mappings {
	struct map described; /* The processes whose mappings are known. */
	bool stale;
};

static uint64_t path_field(struct buf *heap, const char *path)
{
	return field_append(
		heap, bytes_of_string(*path && strcmp(path, "//anon") != 0 ? path : "[anon]"));
}

static bool take_mapping(struct collector *collector, uint32_t cpu,
			 const struct perf_event_header *header, struct bytes body, bool with_code)
{
	struct tracer_event event = { .kind = EVENT_mapping, .cpu = cpu };
	if (header->type != PERF_RECORD_MMAP2)
		return true;
	struct cursor cur = cursor_of(body);
	memcpy(&event.time, body.data + body.size - sizeof(event.time), sizeof(event.time));
	event.pid = cursor_u32(&cur);
	event.tid = cursor_u32(&cur);
	if (!collector_is_target(collector, event.pid, event.time))
		return true;

	scoped(buf_deinit) struct buf heap = { 0 };
	struct event_mapping *mapping = &event.mapping;
	mapping->start = cursor_u64(&cur);
	mapping->size = cursor_u64(&cur);
	mapping->offset = cursor_u64(&cur);
	if (header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		size_t size = cursor_u32(&cur) & 0xff;
		struct bytes id = cursor_take(&cur, PERF_BUILD_ID_SIZE);
		mapping->build_id =
			field_append(&heap, (struct bytes){ id.data, MIN(size, id.size) });
	} else {
		uint32_t major = cursor_u32(&cur);
		mapping->device = makedev(major, cursor_u32(&cur));
		mapping->inode = cursor_u64(&cur);
		mapping->generation = cursor_u64(&cur);
	}
	mapping->prot = cursor_u32(&cur);
	mapping->flags = cursor_u32(&cur);
	if (mapping->prot & PROT_EXEC && !with_code)
		return true;
	/* For memory with no file, perf gives the address as the offset, and /proc gives 0. */
	if (!mapping->inode && !(uint32_t)mapping->build_id)
		mapping->offset = 0;
	mapping->path = path_field(&heap, (const char *)cur.data + cur.pos);
	event.heap = heap.data;
	return collector_emit(collector, &event, false);
}

static bool take_code(struct collector *collector, void *arg, uint32_t cpu,
		      const struct perf_event_header *header, struct bytes body)
{
	return take_mapping(collector, cpu, header, body, true);
}

/* An event cannot ask for data without code. */
static bool take_data(struct collector *collector, void *arg, uint32_t cpu,
		      const struct perf_event_header *header, struct bytes body)
{
	return take_mapping(collector, cpu, header, body, false);
}

/* /proc writes a newline in a path as \012. */
static void unescape_path(char *path)
{
	for (char *at; (at = strstr(path, "\\012")); path = at + 1) {
		*at = '\n';
		memmove(at + 1, at + 4, strlen(at + 4) + 1);
	}
}

static bool parse_maps_line(char *line, struct event_mapping *mapping, struct buf *heap)
{
	uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
	if (strlen(line) < sizeof(" rwxp "))
		return false;
	*mapping = (struct event_mapping){
		.start = start,
		.size = end - start,
		.prot = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
			(line[3] == 'x' ? PROT_EXEC : 0),
		.flags = line[4] == 's' ? MAP_SHARED : MAP_PRIVATE,
	};
	mapping->offset = strtoull(line + 5, &line, 16);
	unsigned major = (unsigned)strtoul(line, &line, 16);
	mapping->device = makedev(major, (unsigned)strtoul(line + 1, &line, 16));
	mapping->inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	line[strcspn(line, "\n")] = 0;
	unescape_path(line);
	mapping->path = path_field(heap, line);
	return true;
}

/* Through a thread, because a process whose main thread has exited shows no mappings. */
static void read_maps(struct collector *collector, struct tracer_event event)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/task/%u/maps", event.pid, event.tid);
	scoped_file *file = fopen(path, "re");
	scoped_free char *line = NULL;
	scoped(buf_deinit) struct buf heap = { 0 };
	event.kind = EVENT_mapping;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0; heap.size = 0) {
		if (!parse_maps_line(line, &event.mapping, &heap))
			continue;
		event.heap = heap.data;
		if (!collector_emit(collector, &event, true))
			collector_lost(collector, "mapping",
				       "the writer stalled: use a faster disk", 1);
	}
	/* The thread may have gone, which loses nothing. */
	if ((!file || !feof(file)) && errno != ENOENT && errno != ESRCH)
		collector_lost(collector, "mapping",
			       "a process's maps in /proc could not be read: record again", 1);
}

static void read_command(struct collector *collector, struct tracer_event event)
{
	char path[64], argv[ARGV_SIZE_LIMIT];
	snprintf(path, sizeof(path), "/proc/%u/task/%u/cmdline", event.pid, event.tid);
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, argv, sizeof(argv));
	event.kind = EVENT_command;
	event.heap = (const unsigned char *)argv;
	event.command.argv = field_span(0, (size_t)MAX(size, 0));
	collector_emit(collector, &event, true);
}

static void mappings_observe(struct collector *collector, void *state,
			     const struct tracer_event *event)
{
	struct mappings *mappings = state;
	if ((event->kind == EVENT_exit || event->kind == EVENT_drop) &&
	    !collector_is_target(collector, event->pid, UINT64_MAX))
		map_remove(&mappings->described, event->pid);
	/* A command's first mappings are its exec's. */
	if (event->kind != EVENT_thread ||
	    recording_flag(collector_recording(collector), "from_exec"))
		return;
	struct map_entry *entry = map_insert(&mappings->described, event->pid);
	if (entry && entry->value++)
		return;
	/* They get the thread's time, so that what perf says of them since then wins. */
	read_command(collector, *event);
	read_maps(collector, *event);
}

static void reread_maps(struct collector *collector, void *arg, uint32_t pid, uint32_t tid)
{
	read_maps(collector, (struct tracer_event){
				     .time = now_ns(),
				     .cpu = TRACER_NO_CPU,
				     .pid = pid,
				     .tid = tid,
			     });
}

static struct tracer_error *mappings_drain(struct collector *collector, void *state)
{
	struct mappings *mappings = state;
	if (mappings->stale)
		collector_each_process(collector, reread_maps, NULL);
	mappings->stale = false;
	return NULL;
}

static void mappings_lost(struct collector *collector, void *state)
{
	((struct mappings *)state)->stale = true;
}

static struct tracer_error *mappings_prepare(struct collector *collector, void *state, bool *active)
{
	*active = true;
	return NULL;
}

static struct tracer_error *mappings_start(struct collector *collector, void *state)
{
	struct perf_group_spec spec = {
		.name = "mapping",
		.attr = {
			.type = PERF_TYPE_SOFTWARE,
			.config = PERF_COUNT_SW_DUMMY,
			.mmap = 1,
			.mmap2 = 1,
			.build_id = build_ids_are_harmless(), /* Else the writer reads them. */
			.sample_id_all = 1,
			/* At once, while the process is there to open its files through. */
			.watermark = 1,
			.wakeup_watermark = 1,
		},
		.every_cpu = true,
		.ring_size = mapping_ring_size(),
		.on_record = take_code,
		.on_lost = mappings_lost,
		.arg = state,
	};
	TRY(collector_open_perf(collector, &spec));
	/* Data can wait for the next round: a wake-up at every mmap would preempt the target. */
	spec.attr.mmap_data = 1;
	spec.attr.wakeup_watermark = (uint32_t)(spec.ring_size / 4);
	spec.on_record = take_data;
	return collector_open_perf(collector, &spec);
}

static void mappings_deinit(struct collector *collector, void *state)
{
	map_deinit(&((struct mappings *)state)->described);
}

static const struct source_ops mappings_source = {
	.name = "mappings",
	.state_size = sizeof(struct mappings),
	.prepare = mappings_prepare,
	.start = mappings_start,
	.observe = mappings_observe,
	.drain = mappings_drain,
	.deinit = mappings_deinit,
};
REGISTER(sources, mappings_source);
