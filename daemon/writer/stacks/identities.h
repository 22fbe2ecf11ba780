/*
 * Gives every mapping of code an identity that a later file at the same path cannot share: the
 * build id, which /proc/PID/maps lacks, or else the time of the file's last change.
 */
#pragma once

#include "base/intern.h"
#include "model/model.h"
#include "symbols/inspector.h"
#include "writer/stacks/remote_finder.h"

struct known_id {
	uint32_t size;
	unsigned char bytes[BUILD_ID_MAX_SIZE];
};

#define STAMP_COUNT 256

/* When a file had last changed, as of a time. It serves every mapping from before that time. */
struct file_stamp {
	uint64_t device, inode, changed, asked_ns;
};

struct identities {
	struct remote_finder files;
	struct inspector *inspector;
	struct intern seen;	  /* Identities without their build ids. */
	VEC(struct known_id) ids; /* By the ids of those. */
	struct file_stamp stamps[STAMP_COUNT];
	struct buf heap;
	uint64_t swept_ns;
};

/* Completes a mapping event, which then borrows from identities until the next call. */
void identities_complete(struct identities *identities, struct tracer_event *event);
/* Now and then, has the collector close the files that the model no longer maps. */
void identities_sweep(struct identities *identities, const struct model *model);
void identities_deinit(struct identities *identities);
