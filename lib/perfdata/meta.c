#include "perfdata/meta.h"

#include "base/buf.h"
#include "base/util.h"
#include "sys/counters.h"

#define EVENT_LIMIT 4096

void perf_meta_deinit(struct perf_meta *meta)
{
	vec_for_each(&meta->events, event)
		free(*event);
	for (size_t i = 0; i < ARRAY_SIZE(meta->strings); i++)
		free(meta->strings[i]);
	vec_deinit(&meta->events);
	vec_deinit(&meta->build_ids);
	map_deinit(&meta->events_by_id);
	intern_deinit(&meta->paths);
}

/* For the files that do not name their events. */
static void name_by_number(struct perf_source *event)
{
	const struct perf_event_attr *attr = &event->attr;
	snprintf(event->name, sizeof(event->name), "%u:%#llx", attr->type, attr->config);
	for (size_t i = counter_count; i--;)
		if (counters[i].type == attr->type && counters[i].config == attr->config)
			snprintf(event->name, sizeof(event->name), "%s", counters[i].name);
}

struct tracer_error *perf_meta_add_event(struct perf_meta *meta, struct bytes attr,
					 struct bytes ids)
{
	if (attr.size < PERF_ATTR_SIZE_VER0)
		return tracer_error_create(-EBADMSG, "an event's attr has only %zu bytes",
					   attr.size);
	if (meta->events.count == EVENT_LIMIT)
		return tracer_error_create(-E2BIG, "it has more than %d events", EVENT_LIMIT);
	struct perf_source *event = calloc(1, sizeof(*event));
	if (!event || !vec_push(&meta->events, event)) {
		free(event);
		return tracer_error_nomem();
	}
	memcpy(&event->attr, attr.data, MIN(attr.size, sizeof(event->attr)));
	name_by_number(event);
	for (struct cursor cur = cursor_of(ids); cursor_left(&cur) >= sizeof(uint64_t);) {
		struct map_entry *entry = map_insert(&meta->events_by_id, cursor_u64(&cur));
		if (!entry)
			return tracer_error_nomem();
		entry->pointer = event;
	}
	return NULL;
}

static void rename_event(struct perf_source *event, struct bytes name)
{
	if (event && name.size)
		bytes_to_string(name, event->name, sizeof(event->name));
}

void perf_meta_update_event(struct perf_meta *meta, struct bytes body)
{
	struct cursor cur = cursor_of(body);
	if (cursor_u64(&cur) != PERF_EVENT_UPDATE_NAME)
		return;
	struct perf_source *event = map_get(&meta->events_by_id, cursor_u64(&cur));
	rename_event(event, perf_text(cursor_take(&cur, cursor_left(&cur))));
}

static struct bytes take_string(struct cursor *cur)
{
	return perf_text(cursor_take(cur, cursor_u32(cur)));
}

static void add_event_names(struct perf_meta *meta, struct cursor *cur)
{
	uint32_t count = cursor_u32(cur), attr_size = cursor_u32(cur);
	for (uint32_t i = 0; i < count && i < meta->events.count && !cur->failed; i++) {
		cursor_take(cur, attr_size);
		uint64_t id_count = cursor_u32(cur);
		rename_event(meta->events.items[i], take_string(cur));
		cursor_take(cur, id_count * sizeof(uint64_t));
	}
}

struct tracer_error *perf_meta_add_build_id(struct perf_meta *meta, uint16_t misc,
					    struct bytes body)
{
	struct cursor cur = cursor_of(body);
	struct perf_build_id build_id = { .size = PERF_BUILD_ID_SIZE };
	cursor_u32(&cur); /* The pid of a guest. */
	cursor_read(&cur, sizeof(build_id.bytes), build_id.bytes);
	uint8_t size = (uint8_t)cursor_u32(&cur);
	struct bytes path = perf_text(cursor_take(&cur, cursor_left(&cur)));
	if (cur.failed)
		return NULL;
	if (misc & PERF_MISC_BUILD_ID_SIZE) {
		build_id.size = MIN(size, PERF_BUILD_ID_SIZE);
	} else {
		/* An older perf pads a short id with zeros, and does not say how many. */
		while (build_id.size && !memcmp(build_id.bytes + build_id.size - 4, "\0\0\0", 4))
			build_id.size -= 4;
	}
	uint32_t id = intern_add(&meta->paths, path.data, path.size);
	if (!id || !vec_ensure(&meta->build_ids, (size_t)id + 1))
		return tracer_error_nomem();
	meta->build_ids.items[id] = build_id;
	return NULL;
}

struct bytes perf_meta_build_id(const struct perf_meta *meta, struct bytes path)
{
	uint32_t id = intern_find(&meta->paths, path.data, path.size);
	if (!id || id >= meta->build_ids.count)
		return bytes_of_string("");
	return (struct bytes){ meta->build_ids.items[id].bytes, meta->build_ids.items[id].size };
}

static struct tracer_error *add_build_ids(struct perf_meta *meta, struct cursor *cur)
{
	while (cursor_left(cur) && !cur->failed) {
		struct perf_event_header header;
		cursor_read(cur, sizeof(header), &header);
		struct bytes body = cursor_take(cur, header.size - sizeof(header));
		TRY(perf_meta_add_build_id(meta, header.misc, body));
	}
	return NULL;
}

/* Stores count strings as one, with spaces between. */
static struct tracer_error *add_words(char **slot, struct cursor *cur, uint32_t count)
{
	scoped(buf_deinit) struct buf text = { 0 };
	for (uint32_t i = 0; i < count && !cur->failed; i++) {
		struct bytes word = take_string(cur);
		buf_printf(&text, "%s%.*s", i ? " " : "", (int)word.size, word.data);
	}
	if (text.failed)
		return tracer_error_nomem();
	free(*slot);
	*slot = (char *)take_ptr(text.data);
	return NULL;
}

struct tracer_error *perf_meta_add_feature(struct perf_meta *meta, uint64_t feature,
					   struct bytes bytes)
{
	struct cursor cur = cursor_of(bytes);
	switch (feature) {
	case PERF_FEATURE_BUILD_ID:
		return add_build_ids(meta, &cur);
	case PERF_FEATURE_HOSTNAME:
	case PERF_FEATURE_OSRELEASE:
	case PERF_FEATURE_VERSION:
	case PERF_FEATURE_ARCH:
	case PERF_FEATURE_CPUDESC:
	case PERF_FEATURE_CPUID:
		return add_words(&meta->strings[feature], &cur, 1);
	case PERF_FEATURE_CMDLINE:
		return add_words(&meta->strings[feature], &cur, cursor_u32(&cur));
	case PERF_FEATURE_NRCPUS:
		meta->cpu_count = cursor_u32(&cur);
		return NULL;
	case PERF_FEATURE_EVENT_DESC:
		add_event_names(meta, &cur);
		return NULL;
	default:
		return NULL;
	}
}
