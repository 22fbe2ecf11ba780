/* Keeps what goes into the attachments of format/late_names.h until the recording ends. */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "format/encoder.h"

/* A zeroed one is empty. */
struct late_names {
	struct map by_pid; /* A struct buf. */
	size_t size;
};

void late_names_add(struct late_names *late, uint32_t pid, struct bytes names);
void late_names_attach(struct late_names *late, struct encoder *encoder);
void late_names_deinit(struct late_names *late);
