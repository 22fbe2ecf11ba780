#include "record/call_symbols.h"

#include "symbols/debug_files.h"
#include "symbols/local_finder.h"

#define PROCESS_LIMIT 16 /* More than a few are workers of the same program. */

static bool is_listed(const json_t *list, const json_t *item)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_equal(json_array_get(list, i), item))
			return true;
	return false;
}

/* The option lists where each descriptor of the same name was found. */
static struct tracer_error *debug_file_add(struct record_session *session, const char *path)
{
	scoped_json *name = json_string(path);
	scoped_fd fd = open_regular(path);
	json_t *names = json_object_get(session->options, "call_symbols");
	if (!name || fd < 0 || is_listed(names, name))
		return NULL;
	if (!names && json_object_set_new(session->options, "call_symbols", names = json_array()))
		return tracer_error_nomem();
	TRY(message_add_fd(&session->request, "call_symbols", fd));
	return json_array_append(names, name) ? tracer_error_nomem() : NULL;
}

struct tracer_error *call_symbols_offer(struct record_session *session, int fd, const char *path)
{
	scoped(elf_file_close) struct elf_file binary = { 0 }, debug = { 0 };
	tracer_error_destroy(elf_file_open(fd, &binary));
	if (!binary.elf || session->request.fd_count >= CALL_FILE_LIMIT ||
	    elf_file_section_bytes(&binary, ".symtab").size)
		return NULL;
	char found[PATH_MAX] = "";
	struct object *object = object_create(bytes_of_string(path), binary.build_id);
	if (!object)
		return tracer_error_nomem();
	debug_file_find(local_finder(), object, &binary, &debug, found);
	object_put(object);
	return found[0] ? debug_file_add(session, found) : NULL;
}

static struct tracer_error *process_offer(struct record_session *session, json_int_t id)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "/proc/%lld/maps", id);
	scoped_file *maps = fopen(path, "re");
	scoped_free char *line = NULL;
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
		char *name = strchr(line, '/');
		if (!name || !strstr(line, "xp "))
			continue;
		*strchrnul(name, '\n') = 0;
		snprintf(path, sizeof(path), "/proc/%lld/root%s", id, name);
		scoped_fd fd = open_regular(path);
		if (fd >= 0)
			TRY(call_symbols_offer(session, fd, name));
	}
	return NULL;
}

struct tracer_error *call_symbols_offer_running(struct record_session *session)
{
	static const char *const keys[] = { "pid", "tid" };
	for (size_t key = 0; key < ARRAY_SIZE(keys); key++) {
		const json_t *ids = json_object_get(session->options, keys[key]);
		for (size_t i = 0; i < MIN(json_array_size(ids), PROCESS_LIMIT); i++)
			TRY(process_offer(session, json_integer_value(json_array_get(ids, i))));
	}
	return NULL;
}
