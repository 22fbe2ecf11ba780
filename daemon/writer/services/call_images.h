/* Opens a file that may be probed, with the debug file that the client sent for it. */
#pragma once

#include "shared/recording.h"
#include "symbols/image.h"

/* It must outlive the image. */
struct request_finder {
	struct finder finder;
	const struct recording *recording;
	const struct message *files;
	int fd;
	bool refused_debug_file;
};

/*
 * Borrows the descriptor "file", and those of the request's "call_symbols". NULL if it is no ELF
 * file: programs also run code from others.
 */
struct image *call_image_open(struct request_finder *finder, const struct recording *recording,
			      const struct message *files, const char *path);
