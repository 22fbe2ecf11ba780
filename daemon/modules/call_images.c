#include "modules/call_images.h"

static int object_open(struct finder *finder, const struct object *object)
{
	return dup(((struct request_finder *)finder)->fd);
}

static int path_open(struct finder *finder, const struct object *object, const char *path)
{
	const struct recording *recording = ((struct request_finder *)finder)->recording;
	const json_t *paths = json_object_get(recording->options, "call_symbols");
	for (size_t i = 0; i < json_array_size(paths); i++)
		if (!strcmp(json_string_value(json_array_get(paths, i)) ?: "", path))
			return dup(message_fd(&recording->request, "call_symbols", i));
	return -ENOENT;
}

struct image *call_image_open(struct request_finder *finder, const struct recording *recording,
			      int fd, const char *path)
{
	*finder = (struct request_finder){
		{ .open_object = object_open, .open_path = path_open },
		recording,
		fd,
	};
	struct image *image = NULL;
	struct object *object = object_create(bytes_of_string(path), bytes_of_string(""));
	if (object)
		tracer_error_destroy(image_open(&finder->finder, object, &image));
	object_put(object);
	return image;
}
