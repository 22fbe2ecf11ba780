/*
 * Changes a running process from outside, with the caller's own rights: reads and writes its
 * memory, stops its threads, and has one of them make system calls.
 *
 * The caller may be killed at any moment. A thread that makes a call for us has its own registers
 * on its stack and runs code that restores them, so it carries on by itself.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/util.h"
#include "base/vec.h"

struct inject;

struct inject_mapping {
	uint64_t start, end, offset, inode;
	int prot;
	const char *path; /* As /proc/PID/maps has it; may be empty. */
};

typedef VEC(struct inject_mapping) inject_mappings;

/* Stops nothing. Waits until no other injector has the process open, so keep it for a short time.
 */
struct tracer_error *inject_open(uint32_t pid, struct inject **ret);
void inject_close(struct inject *inject);
DEFINE_GUARD(struct inject, inject_close)
uint32_t inject_pid(const struct inject *inject);

/* As of the open or the last reload, in ascending order. */
const inject_mappings *inject_maps(const struct inject *inject);
struct tracer_error *inject_maps_reload(struct inject *inject);
/* The first mapping whose path starts with this, or the one at an address; else NULL. */
const struct inject_mapping *inject_maps_find(const struct inject *inject, const char *prefix);
const struct inject_mapping *inject_maps_at(const struct inject *inject, uint64_t address);
/* Whether nothing is mapped there, and the first thread's stack cannot grow into it. */
bool inject_range_is_free(const struct inject *inject, uint64_t start, uint64_t size);
/* The very file that is mapped, also in a container; or -1. */
int inject_mapping_open(const struct inject *inject, const struct inject_mapping *mapping);

/* These work on a running process, and on read-only pages. Only a write of one byte is atomic. */
struct tracer_error *inject_read(struct inject *inject, uint64_t address, void *ret, size_t size);
struct tracer_error *inject_write(struct inject *inject, uint64_t address, const void *data,
				  size_t size);

enum inject_scope {
	INJECT_ONE_THREAD, /* The one that it disturbs least. */
	INJECT_ALL_THREADS,
};

/*
 * Stops threads, calls fn on a thread of its own, and lets them go on. An interrupted system call
 * is restarted; one with a timeout that the kernel does not count down, such as epoll_wait(), waits
 * that long again. Refuses a process that is stopped or traced, and one where the stop would cut a
 * write short. Sets a handler for SIGURG, with which it ends a wait that takes too long.
 */
typedef struct tracer_error *inject_fn(struct inject *inject, void *arg);
struct tracer_error *inject_paused(struct inject *inject, enum inject_scope scope, inject_fn *fn,
				   void *arg);
/* The longest that inject_paused() has held the process. */
uint64_t inject_pause_ns(const struct inject *inject);

/* The rest is for an inject_fn. */

struct inject_place {
	uint32_t tid;
	uint64_t ip, sp, thread_pointer;
	uint64_t restart_ip; /* Where an interrupted system call starts again; else equal to ip. */
};

/* A system call can let a signal in, which moves thread 0 to its handler: ask after the last. */
size_t inject_thread_count(const struct inject *inject);
struct inject_place inject_thread_place(const struct inject *inject, size_t index);
/* Makes it go on at another instruction. An interrupted system call restarts just before that. */
struct tracer_error *inject_thread_move(struct inject *inject, size_t index, uint64_t ip);

/* A result of -errno is an error. So is a call that a seccomp filter would punish, or might. */
struct tracer_error *inject_syscall(struct inject *inject, long number, const uint64_t args[6],
				    uint64_t *ret);
#define INJECT_SYSCALL(inject, ret, number, ...) \
	inject_syscall((inject), (number), (const uint64_t[6]){ __VA_ARGS__ }, (ret))
/* Stores an aligned word atomically. The memory must be writable. */
struct tracer_error *inject_store(struct inject *inject, uint64_t address, uint64_t value);

/* Private zeroed memory: exactly at a free address, or anywhere for 0. */
struct tracer_error *inject_map(struct inject *inject, uint64_t address, uint64_t size, int prot,
				uint64_t *ret);
/* The same, within 1 GiB of an address. */
struct tracer_error *inject_map_near(struct inject *inject, uint64_t near, uint64_t size, int prot,
				     uint64_t *ret);

#define INJECT_FILE_LIMIT 4

struct inject_file {
	int fd; /* The caller's. The process need not be able to open the file. */
	int prot, flags;
	uint64_t address, size; /* With an address of 0, the kernel's choice is put here. */
	uint64_t offset;
};

/* Maps them in order, and leaves the process no descriptor. The limit is on different files. */
struct tracer_error *inject_map_files(struct inject *inject, struct inject_file *files,
				      size_t count);
