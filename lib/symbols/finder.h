/* Where the files behind objects come from: this machine's paths, or a recording's collector. */
#pragma once

#include "base/error.h"
#include "format/object.h"

#define KERNEL_OBJECT "[kernel]"
#define VDSO_OBJECT "[vdso]"
#define VDSO32_OBJECT "[vdso32]"
#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

/* Each function gives a descriptor of a regular file, which the caller closes, or -errno. */
struct finder {
	/*
	 * The object's own file: kallsyms for KERNEL_OBJECT, and a perf map for what
	 * object_is_perf_map(). The caller checks the build id.
	 */
	int (*open_object)(struct finder *finder, const struct object *object);
	/* An absolute path, in the file system where the object was found. */
	int (*open_path)(struct finder *finder, const struct object *object, const char *path);
	/* The debug file with this build id, from wherever the user said to look. May be NULL. */
	int (*open_by_id)(struct finder *finder, struct bytes build_id);
	/* For naming a trace anew: a debug file is enough, and SYSTEM_DEBUG_DIR is not searched by
	 * id. */
	bool renames;
};

/* What a finder's -errno means, for the end of a line that names the object. */
struct tracer_error *finder_error(int failure);

static inline struct bytes object_build_id(const struct object *object)
{
	return (struct bytes){ object->build_id, object->build_id_size };
}

#define DEBUG_NAME_SIZE (2 * BUILD_ID_MAX_SIZE + 24)
/* Writes ".build-id/xx/rest.debug"; false if the id is too short for that. */
bool debug_file_name(struct bytes build_id, char name[DEBUG_NAME_SIZE]);

/* Generated code has no file. Its frames belong to "/tmp/perf-PID.map", and hold addresses. */
bool object_is_perf_map(const struct object *object);
/* NULL when memory runs out. */
struct object *perf_map_object(uint32_t pid);
/* Whether a mapping's path stands for plain memory, where a JIT compiler would put its code. */
bool path_is_anonymous(const char *path);
/* A JIT compiler maps such a file only to say where it is. */
bool path_is_jitdump(const char *path);
#define JITDUMP_MAGIC "DTiJ" /* The first bytes of such a file, on a little-endian machine. */
/* Whether it is that of a file or a vDSO. */
bool path_has_file(const char *path);

static inline bool object_has_file(const struct object *object)
{
	return path_has_file(object->path) || !strcmp(object->path, KERNEL_OBJECT);
}

/*
 * Opens for reading what the O_PATH descriptor refers to, if it is a regular file: opening a FIFO
 * or a device could block, or act. Consumes path_fd, and passes a negative one on.
 */
int reopen_regular(int path_fd);
/* The same for a path. */
int open_regular(const char *path);
/*
 * The same for a path that a target chose: root_fd is the root, which neither ".." nor a symbolic
 * link can leave, and the files of /proc, /sys and their like are refused.
 */
int open_regular_in(int root_fd, const char *path, int flags);
/* A copy of the vDSO that every 64-bit process on this kernel maps. */
int open_own_vdso(void);
/* An anonymous file that holds these bytes. */
int open_bytes(struct bytes bytes);
