/* record's options for Intel PT. Filters reach the daemon as ranges of files that are open. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "control/pt_request.h"
#include "control/request.h"
#include "record/plugin.h"
#include "symbols/image.h"

#define MAPS_LIMIT (64 * MIB)

static uint64_t first_target(const json_t *options)
{
	const json_t *ids = json_object_get(options, "pid") ?: json_object_get(options, "tid");
	return (uint64_t)json_integer_value(json_array_get(ids, 0));
}

/* Finds a mapped file by the start of its name, as libc finds libc.so.6. */
static struct tracer_error *mapped_path(uint64_t pid, const char *name, struct buf *path)
{
	char maps_path[64];
	snprintf(maps_path, sizeof(maps_path), "/proc/%" PRIu64 "/maps", pid);
	scoped(buf_deinit) struct buf maps = { 0 };
	TRY(read_file_at(AT_FDCWD, maps_path, MAPS_LIMIT, &maps));
	for (char *rest = (char *)maps.data, *line; (line = strsep(&rest, "\n"));) {
		const char *file = strchr(line, '/');
		const char *base = file ? strrchr(file, '/') + 1 : "";
		if (file && !strncmp(base, name, strlen(name)) &&
		    strchr(".-", base[strlen(name)])) {
			buf_printf(path, "/proc/%" PRIu64 "/root%s", pid, file);
			return NULL;
		}
	}
	return tracer_error_create(-ENOENT, "process %" PRIu64 " maps no '%s'; give its path", pid,
				   name);
}

static struct tracer_error *object_path(const struct record_session *session, const char *object,
					struct buf *path)
{
	uint64_t pid = first_target(session->options);
	if (strchr(object, '/'))
		buf_printf(path, "%s", object);
	else if (pid && *object)
		return mapped_path(pid, object, path);
	else if (pid)
		buf_printf(path, "/proc/%" PRIu64 "/exe", pid);
	else if (!*object || !strcmp(object, basename(session->program)))
		buf_printf(path, "%s", session->program);
	else
		return tracer_error_create(-ENOENT, "the command is not running yet; give the "
						    "object's path");
	return NULL;
}

static struct tracer_error *range_add(struct record_session *session, int fd, uint64_t offset,
				      uint64_t size)
{
	json_t *ranges = json_object_get(session->options, "pt_ranges");
	if (json_array_size(ranges) == PT_RANGE_LIMIT)
		return tracer_error_create(-E2BIG,
					   "no CPU filters by more than %d ranges; name "
					   "fewer functions, or a whole @OBJECT",
					   PT_RANGE_LIMIT);
	if (json_array_append_new(ranges, json_pack("[II]", (json_int_t)offset, (json_int_t)size)))
		return tracer_error_nomem();
	return message_add_fd(&session->request, "pt_range", fd);
}

static struct tracer_error *functions_add(struct record_session *session, int fd,
					  struct image *image, const char *pattern)
{
	const struct symbol *symbol;
	size_t position = 0, found = 0;
	while ((symbol = image_match(image, pattern, SYMBOL_FUNCTION | SYMBOL_LABEL, &position))) {
		uint64_t offset;
		if (!symbol->size ||
		    !elf_file_offset(image_binary(image), symbol->address, &offset))
			continue;
		TRY(range_add(session, fd, offset, symbol->size));
		found++;
	}
	return found ? NULL
		     : tracer_error_create(-ENOENT,
					   "no such function; for a library's, add @OBJECT");
}

static struct tracer_error *filter_add(struct record_session *session, const char *spec)
{
	size_t pattern_size = strcspn(spec, "@");
	scoped_free char *pattern = strndup(spec, pattern_size);
	scoped(buf_deinit) struct buf path = { 0 };
	TRY(object_path(session, spec + pattern_size + !!spec[pattern_size], &path));
	if (!pattern || path.failed)
		return tracer_error_nomem();
	scoped_fd fd = open_regular((char *)path.data);
	if (fd < 0)
		return tracer_error_create(-fd, "open %s", path.data);
	scoped(image_close_pointee) struct image *image = NULL;
	TRY(image_open_fd(fd, (char *)path.data, &image));
	if (*pattern)
		return functions_add(session, fd, image, pattern);
	vec_for_each(&image_binary(image)->segments, segment)
		if (segment->executable)
			TRY(range_add(session, fd, segment->offset, segment->file_size));
	return NULL;
}

static struct tracer_error *filters_add(struct record_session *session, const json_t *specs)
{
	if (!session->argv && !first_target(session->options))
		return tracer_error_create(-EINVAL,
					   "the kernel filters Intel PT only for single "
					   "tasks; use --pt-filter with -p, -t or a command");
	if (json_object_set_new(session->options, "pt_ranges", json_array()))
		return tracer_error_nomem();
	for (size_t i = 0; i < json_array_size(specs); i++) {
		const char *spec = json_string_value(json_array_get(specs, i));
		struct tracer_error *err = filter_add(session, spec);
		if (err)
			return tracer_error_wrap(err, "--pt-filter %s", spec);
	}
	return NULL;
}

static struct tracer_error *pt_prepare(struct record_session *session, void *state, bool *active)
{
	json_t *options = session->options;
	const json_t *filters = json_object_get(options, "pt_filter");
	const char *level = option_string(options, "pt_level", "user");
	/* PT's own source takes the CPU samples then, since they must belong to its events. */
	if (option_given(options, "aux_sample"))
		events_remove(json_object_get(options, "events"), "cpu");
	if (filters && strcmp(level, "user") != 0)
		return tracer_error_create(-EINVAL,
					   "--pt-filter names user code, so it leaves "
					   "nothing of --pt-level %s",
					   level);
	return filters ? filters_add(session, filters) : NULL;
}

static const struct record_plugin pt_plugin = {
	.name = "pt",
	.prepare = pt_prepare,
};
REGISTER(record_plugins, pt_plugin);
