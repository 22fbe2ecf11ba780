/* The files that targets have mapped, each with its probes if the writer has planned any. */
#pragma once

#include "base/map.h"
#include "collector/probes/site_groups.h"
#include "wire/events.h"

/* It stays open only if it has sites. */
struct probed_file {
	int fd;
	uint64_t change_time;
	size_t site_count;
	size_t users;	  /* Processes that have mapped it. */
	bool is_patched;  /* In some process. */
	uint32_t path_id; /* Set by whoever knows one. */
	probe_plan plan;
	bool *is_grouped; /* For each of those; see file_groups.h. */
	site_groups groups;
};

struct probed_files {
	struct site_setup setup;
	int channel;
	bool expects_patches; /* The recording's own, which stand for the uprobes that they keep
				 out. */
	struct map files;     /* By a hash of what tells one file and its contents from another. */
	size_t kept;	      /* By the last sweep of those without sites. */
};

/* The file behind fd, which is borrowed. *ret may be set beside an error. */
struct tracer_error *probed_files_get(struct probed_files *files, int fd, struct probed_file **ret);
bool probed_files_know(const struct probed_files *files, int fd);
/* One that was written over, or is deleted and unused; else NULL. */
struct probed_file *probed_files_find_outdated(const struct probed_files *files);
/* No process may still have its probes. */
void probed_files_forget(struct probed_files *files, struct probed_file *file);
void probed_files_deinit(struct probed_files *files);

/* Opens the file of an executable mapping through its process, or gives -1. */
int mapping_open(uint32_t pid, const struct event_mapping *mapping);
