/* What the files of this folder share. */
#pragma once

#include "agent/agent.h"
#include "agent/objects.h"
#include "symbols/symtab.h"
#include "wire/agent.h"

/* The agent as this program carries it. */
struct agent_image {
	int fd; /* A sealed memfd, whose name tells this build's agent from another's. */
	char path[64];
	struct elf_file elf;
	struct symtab symbols;
};

struct agent_recording {
	struct agent_options options;
	struct user_ring_shape shape;
	struct agent_lease lease; /* But for its generation. */
	struct agent_image image;
	struct map files; /* Of struct object_file. */
	uint64_t pause_ns;
};

/* A process, while it is being attached to or detached from. */
struct agent {
	struct agent_recording *recording;
	struct inject *inject;
	loaded_objects objects;
	uint64_t base;		      /* Of the image, or 0 if it is not mapped. */
	struct agent_control control; /* A copy, which the process may have overwritten. */
};

struct tracer_error *image_init(struct agent_image *image);
void image_deinit(struct agent_image *image);
bool image_is_mapped_by(const struct agent *agent, const struct inject_mapping *mapping);
/* Looks for the image in the process, and reads its control block if it is there. */
struct tracer_error *image_find(struct agent *agent);
/* In a pause. */
struct tracer_error *image_load(struct agent *agent);
/* In a pause: zeroes a part of one of its large variables, as far as the kernel lets it. */
void image_clear(struct agent *agent, const char *name, size_t index, size_t count);
/* The address in the process. */
uint64_t image_symbol(const struct agent *agent, const char *name);
struct tracer_error *control_write(struct agent *agent, const void *field, size_t size);
/* Copies a field of agent->control to the process. */
#define CONTROL_WRITE(agent, field) \
	control_write((agent), &(agent)->control.field, sizeof((agent)->control.field))

/* Refuses a process that has a runtime or a clock that the agent cannot work with. */
struct tracer_error *program_check(const struct agent *agent);
/* In a pause: finds where the C library keeps a thread's id. */
struct tracer_error *program_check_threads(struct agent *agent);
/* Tells the agent of the rest. */
struct tracer_error *program_describe(struct agent *agent);

/* Builds the way to a hook for each of the allocators' functions that has none yet. */
struct tracer_error *detours_build(struct agent *agent);
struct tracer_error *detours_open(struct agent *agent);
void detours_close(struct agent *agent);
bool detours_are_open(struct agent *agent);

/* Fills in control.program.python. */
struct tracer_error *python_find(struct agent *agent);
/* Puts the hooks in Python's tables, or its own functions back. It pauses the process. */
struct tracer_error *python_set_hooked(struct agent *agent, bool hooked);

/* The session that this recording has in the process, or -1. */
int session_find(const struct agent *agent);
/* In a pause. */
struct tracer_error *session_begin(struct agent *agent);
/* Ends the sessions whose recordings have died, and with own_too this recording's. */
struct tracer_error *sessions_end(struct agent *agent, bool own_too);
