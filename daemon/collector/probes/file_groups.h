/*
 * Which of a file's groups a process gets: those without a site that is patched in it. Sites are
 * put into groups when a process first needs them, and only with others that the same processes do.
 */
#pragma once

#include "collector/probes/probed_files.h"

/*
 * The keys of `targets` are the pids known so far. For pid 0, every process counts. The groups in
 * *ret are borrowed, and may be set beside an error about some of the sites.
 */
struct tracer_error *file_groups_choose(struct probed_files *files, struct probed_file *file,
					const struct map *targets, uint32_t pid, site_groups *ret);
