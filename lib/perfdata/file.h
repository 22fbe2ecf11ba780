/* Reads the records of a perf.data file or pipe as they are stored, less their compression. */
#pragma once

#include "base/util.h"
#include "perfdata/meta.h"

struct perf_file;

struct perf_record {
	uint32_t type; /* 0 after the last one. */
	uint16_t misc;
	struct bytes body; /* What follows the header. It lasts until the next call on the file. */
};

/* Whether a file that starts with these bytes is perf's, of any version or byte order. */
bool perf_magic_matches(struct bytes start);

/* Borrows fd, which may be a pipe if the data is in the pipe format. */
struct tracer_error *perf_file_open(int fd, struct perf_file **ret);
void perf_file_close(struct perf_file *file); /* Accepts NULL. */
DEFINE_GUARD(struct perf_file, perf_file_close)

/* In the pipe format this grows as records are read. */
const struct perf_meta *perf_file_meta(const struct perf_file *file);

/* The next record that is not about the file itself. Damage ends the records, and is no error. */
struct tracer_error *perf_file_next(struct perf_file *file, struct perf_record *ret);
/* Up to limit of the bytes that follow an AUXTRACE record; empty after the last. */
struct tracer_error *perf_file_payload(struct perf_file *file, size_t limit, struct bytes *ret);

/* NULL if all that was read is intact and finished, else what is wrong. */
const char *perf_file_damage(const struct perf_file *file);
