/*
 * The kernel names a mapped file with every link resolved, so Debian's redis-server appears as
 * redis-check-rdb. This finds the name that a program was run by, and checks that it is that
 * file's.
 */
#include <limits.h>
#include <sys/mman.h>

#include "base/intern.h"
#include "base/map_owned.h"
#include "writer/stacks/remote_finder.h"
#include "writer/writer.h"

#define PAIR_LIMIT 4096 /* Of a file and a command; each is looked at once. */

struct program_names {
	struct remote_finder files;
	struct map commands; /* By pid, until its first code is mapped: a path, or a bare name. */
	struct intern tried, texts;
	struct map names; /* Ids of texts, by that of a file's path; 0 once it has had two. */
};

static const char *text_of(const struct program_names *names, uint64_t id)
{
	return (const char *)intern_get(&names->texts, (uint32_t)id).data;
}

/* python3 for python3.11 would say less than the file's name does. */
static bool name_is_news(const char *path, const char *name)
{
	return strncmp(basename(path), name, strlen(name)) != 0;
}

static void name_emit(struct writer *writer, const char *path, const char *name, uint64_t time,
		      uint32_t flags)
{
	scoped(buf_deinit) struct buf heap = { 0 };
	struct tracer_event event = {
		.time = time, .kind = EVENT_program_name, .flags = flags, .cpu = TRACER_NO_CPU
	};
	event.program_name.path = field_append(&heap, bytes_of_string(path));
	event.program_name.name = field_append(&heap, bytes_of_string(name));
	event.heap = heap.data;
	if (!heap.failed)
		encoder_add(writer_encoder(writer), &event);
}

static bool file_status(struct program_names *names, const struct object *object, const char *path,
			struct stat *ret)
{
	scoped_fd fd = names->files.finder.open_path(&names->files.finder, object, path);
	return fd >= 0 && !fstat(fd, ret);
}

/* A command that is not a full path is looked for beside the file. */
static bool command_is_link(struct program_names *names, const struct object *object,
			    const char *command)
{
	char beside[PATH_MAX];
	snprintf(beside, sizeof(beside), "%.*s%s", (int)(basename(object->path) - object->path),
		 object->path, basename(command));
	struct stat link, file;
	return file_status(names, object, *command == '/' ? command : beside, &link) &&
	       file_status(names, object, object->path, &file) && link.st_dev == file.st_dev &&
	       link.st_ino == file.st_ino;
}

static bool pair_is_new(struct program_names *names, const char *path, const char *command)
{
	scoped(buf_deinit) struct buf key = { 0 };
	buf_put_sized(&key, bytes_of_string(path));
	buf_put_sized(&key, bytes_of_string(command));
	uint32_t count = intern_count(&names->tried);
	return !key.failed && count < PAIR_LIMIT &&
	       intern_add(&names->tried, key.data, key.size) > count;
}

static void name_learn(struct writer *writer, struct program_names *names,
		       const struct object *object, const char *command, uint64_t time)
{
	const char *path = object->path;
	bool is_news = name_is_news(path, basename(command));
	if (!pair_is_new(names, path, command) ||
	    (is_news && !command_is_link(names, object, command)))
		return;
	const char *name = basename(is_news ? command : path);
	uint32_t path_id = intern_add(&names->texts, path, strlen(path));
	uint32_t name_id = intern_add(&names->texts, name, strlen(name));
	struct map_entry *known = map_find(&names->names, path_id);
	if (known && known->value && known->value != name_id) {
		/* One file serves as several programs, as busybox does. */
		if (name_is_news(path, text_of(names, known->value)))
			name_emit(writer, path, "", time, 0);
		known->value = 0;
	} else if (!known && path_id && name_id && (known = map_insert(&names->names, path_id))) {
		known->value = name_id;
		if (is_news)
			name_emit(writer, path, name, time, 0);
	}
}

static char *command_take(struct program_names *names, uint32_t pid)
{
	char *command = map_get(&names->commands, pid);
	if (command)
		map_remove(&names->commands, pid);
	return command;
}

/* A process that was already running has only its arguments to go by, and perhaps a title. */
static void command_keep(struct program_names *names, const struct tracer_event *event)
{
	char command[PATH_MAX];
	bool is_exec = event->kind == EVENT_exec;
	bytes_to_string(event_bytes(event, is_exec ? event->exec.path : event->command.argv),
			command, sizeof(command));
	if (!is_exec)
		command[strcspn(command, " ")] = 0;
	if (!*basename(command) || !strncmp(command, "/proc/", strlen("/proc/")) ||
	    !strncmp(command, "/dev/", strlen("/dev/")))
		return;
	struct map_entry *entry = map_insert(&names->commands, event->pid);
	if (entry && !(entry->pointer = strdup(command)))
		map_remove(&names->commands, event->pid);
}

static bool names_observe(struct writer *writer, void *state, struct tracer_event *event)
{
	struct program_names *names = state;
	if (event->kind == EVENT_mapping && !(event->mapping.prot & PROT_EXEC))
		return true;
	scoped_free char *command = command_take(names, event->pid);
	if (event->kind == EVENT_exec || event->kind == EVENT_command)
		command_keep(names, event);
	if (event->kind != EVENT_mapping || !command || !event->task)
		return true;
	/* The program's own code is the first that an exec maps, and the lowest in memory. */
	const struct mapping *mapping = process_mapping(event->task->process, event->mapping.start);
	if (mapping && path_has_file(mapping->object->path) && mapping->object->path[0] == '/')
		name_learn(writer, names, mapping->object, command, event->time);
	return true;
}

static void names_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct program_names *names = state;
	map_for_each(&names->names, entry)
		if (name_is_news(text_of(names, entry->key), text_of(names, entry->value)))
			name_emit(writer, text_of(names, entry->key), text_of(names, entry->value),
				  time, EVENT_CHECKPOINT);
}

static struct tracer_error *names_init(struct writer *writer, void *state, bool *active)
{
	struct program_names *names = state;
	*active = true;
	remote_finder_init(&names->files,
			   writer_channel(writer, file_channel_name(FILES_FOR_WRITER)));
	writer_observe(writer,
		       KIND_BIT(EVENT_exec) | KIND_BIT(EVENT_command) | KIND_BIT(EVENT_mapping) |
			       KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop),
		       names_observe, names);
	return NULL;
}

static void names_deinit(struct writer *writer, void *state)
{
	struct program_names *names = state;
	map_free_all(&names->commands);
	intern_deinit(&names->tried);
	intern_deinit(&names->texts);
	map_deinit(&names->names);
}

static const struct module_ops program_names_module = {
	.name = "program names",
	.state_size = sizeof(struct program_names),
	.init = names_init,
	.checkpoint = names_checkpoint,
	.deinit = names_deinit,
};
REGISTER(modules, program_names_module);
