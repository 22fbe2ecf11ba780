#include "writer/services/call_images.h"

#include <sys/stat.h>

static int object_open(struct finder *finder, const struct object *object)
{
	return dup(((struct request_finder *)finder)->fd);
}

/*
 * Symbols say where breakpoints go, and a process keeps its probes for a moment after it runs a
 * setuid program. So a user must not be able to make up the symbols of somebody else's code. The
 * device is compared because a file system that the user mounted can claim any owner.
 */
static bool debug_file_is_trusted(const struct request_finder *finder, int debug_fd)
{
	struct stat binary, debug;
	if (!finder->recording->restricted)
		return true;
	if (fstat(finder->fd, &binary) < 0 || fstat(debug_fd, &debug) < 0)
		return false;
	return binary.st_uid == finder->recording->client.uid ||
	       ((!debug.st_uid || debug.st_uid == binary.st_uid) && debug.st_dev == binary.st_dev &&
		!(debug.st_mode & (S_IWGRP | S_IWOTH)));
}

static int debug_file_open(struct request_finder *finder, int fd)
{
	if (debug_file_is_trusted(finder, fd))
		return dup(fd);
	finder->refused_debug_file = true;
	return -EKEYREJECTED;
}

static int path_open(struct finder *finder, const struct object *object, const char *path)
{
	struct request_finder *request = (struct request_finder *)finder;
	const json_t *paths = json_object_get(request->recording->options, "call_symbols");
	for (size_t i = 0; i < json_array_size(paths); i++)
		if (!strcmp(json_string_value(json_array_get(paths, i)) ?: "", path))
			return debug_file_open(request,
					       message_fd(request->files, "call_symbols", i));
	return -ENOENT;
}

struct image *call_image_open(struct request_finder *finder, const struct recording *recording,
			      const struct message *files, const char *path)
{
	*finder = (struct request_finder){
		.finder = { .open_object = object_open, .open_path = path_open },
		.recording = recording,
		.files = files,
		.fd = message_fd(files, "file", 0),
	};
	struct image *image = NULL;
	struct object *object = object_create(bytes_of_string(path), bytes_of_string(""));
	if (object)
		tracer_error_destroy(image_open(&finder->finder, object, &image));
	object_put(object);
	return image;
}
