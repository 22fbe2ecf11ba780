/*
 * Where a file's probes go. The collector parses no ELF, so it sends each file to a module of the
 * writer, which has a planner (services/planner.h) read it, and gets the places back in a memfd.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define PROBE_PROGRAM_LIMIT 4
#define PROBE_SITE_LIMIT 100000 /* In one file. */

/* As a site's program: it is no site, but a constant for BPF, whose key is the offset. */
#define PROBE_CONSTANT PROBE_PROGRAM_LIMIT

struct probe_site {
	uint64_t offset;    /* In the file. */
	uint64_t cookie;    /* What site_cookie() gives there. */
	uint64_t program;   /* An index into probe_spec.programs. */
	uint64_t semaphore; /* A USDT probe's, as an offset in the file; or 0. */
	/* The function around it, if a patch anywhere in that stands for this probe; else 0. */
	uint64_t function_offset, function_size;
};

typedef VEC(struct probe_site) probe_plan;

/* The collector's side. Waits for the answer, or until the channel is shut down. */
struct tracer_error *probe_plan_request(int channel, int file_fd, probe_plan *ret);

/*
 * Adds the sites of a file, if it has any; it is asked once about each. fd is borrowed. An error
 * becomes a warning, or with .strict the reason why the recording does not start.
 */
typedef struct tracer_error *probe_planner_fn(void *arg, int fd, const char *path,
					      probe_plan *plan);

struct writer;
/*
 * The writer's side: in init, writer_watch(writer, writer_channel(writer, name)); then call this in
 * poll. It answers what is waiting, and does not block.
 */
void probe_plan_serve(struct writer *writer, const char *name, probe_planner_fn *fn, void *arg);
