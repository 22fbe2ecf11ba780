/* A finder that asks the collector. */
#pragma once

#include <sys/stat.h>

#include "shared/file_protocol.h"
#include "symbols/finder.h"

struct remote_finder {
	struct finder finder;
	int channel;
};

/* Borrows the channel. */
void remote_finder_init(struct remote_finder *remote, int channel);
/* The object's file, whatever its generation says; or -errno. */
int remote_finder_open(struct remote_finder *remote, const struct object *object);
/* Sends FILE_KEEP, or FILE_SWEEP with a NULL object. */
void remote_finder_tell(struct remote_finder *remote, enum file_request kind,
			const struct object *object);

/* The descriptor that the struct file_reply with this serial, a time, brings; or -errno. */
int remote_reply_await(int channel, uint64_t serial);

/* What stands in the generation of an object that has no build id from the kernel. */
static inline uint64_t file_generation(const struct stat *status)
{
	return (uint64_t)status->st_mtim.tv_sec * 1000000000 + (uint64_t)status->st_mtim.tv_nsec;
}
