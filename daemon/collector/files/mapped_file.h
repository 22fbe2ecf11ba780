/* Opens the file behind a mapping of a process that may have changed it, or gone, since. */
#pragma once

#include <sys/types.h>

#include "format/object.h"

#define RELATIVE_LIMIT 4

struct mapping_place {
	uint32_t pid, tid;
	uint32_t ancestors[RELATIVE_LIMIT]; /* Whose roots to try if the process has gone; or 0. */
	uint64_t start, end;
};

struct mapped_file {
	int fd;	      /* Or -errno. For generated code, the process's /tmp. */
	int root_fd;  /* -1 if the process's root is the daemon's, or unknown. */
	bool certain; /* Another mapping of the object would give no better file. */
	/* For generated code: what the process's perf map is called, and must be like. */
	uint32_t own_pid;
	uid_t uid;
	time_t started;
};

/* The place is zeroed if no mapping is known. */
struct mapped_file mapped_file_open(const struct object *object, const struct mapping_place *place);
void mapped_file_close(struct mapped_file *file);

/* Prepares to open the perf map, which the process may not have written yet. */
struct mapped_file generated_code_open(uint32_t pid);
int generated_code_open_map(const struct mapped_file *code);

/* A program, a library or a debug file under that root or the daemon's, or -errno. */
int elf_path_open(int root_fd, const char *path);
/* The root of any live thread of the process, or -errno. */
int process_root_open(uint32_t pid);

/* The descriptor, or -errno if its file does not start as a jitdump does. Consumes it. */
int only_jitdump(int descriptor);
