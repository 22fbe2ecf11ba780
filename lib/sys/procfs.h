/* The ids of tasks, as /proc gives them. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct id_list {
	VEC(uint32_t) ids;
};

/*
 * If /proc is missing or another pid namespace's, as after `unshare -pf`, mounts the right one
 * where only this process and its children see it. The process must have one thread.
 */
struct tracer_error *procfs_make_own(void);

struct tracer_error *procfs_processes(struct id_list *list);
/* The caller's pid as /proc has it, which in a pid namespace need not be getpid(). */
uint32_t procfs_self(void);
/* 0 if the process has gone, or its parent is out of sight. */
uint32_t procfs_parent(uint32_t pid);
/* Appends the threads of the process that has this thread; none if it has gone. */
struct tracer_error *procfs_threads(uint32_t tid, struct id_list *list);
/* Appends the children of all of its threads. */
struct tracer_error *procfs_children(uint32_t pid, struct id_list *list);
/* The index'th number on the line "KEY:" of /proc/TID/status, or 0 if there is none. */
uint32_t procfs_status_id(uint32_t tid, const char *key, size_t index);
/* The process that a pidfd stands for; 0 if it has gone, is out of sight, or fd is no pidfd. */
uint32_t procfs_pidfd_pid(int fd);

/* As proc_pid_stat(5) numbers them. */
enum stat_field {
	STAT_STATE = 3, /* A letter. */
	STAT_START_TIME = 22,
	STAT_MEMORY_SIZE = 23, /* 0 for a zombie. */
	STAT_STACK_START = 28,
};

/* 0 if the process has gone. */
uint64_t procfs_stat_field(uint32_t pid, enum stat_field field);
/* The pid; or if its first thread has ended, and /proc shows no memory for it, another thread. */
uint32_t procfs_live_thread(uint32_t pid);
/* Opens its memory for writing, once no other recording has it open so. */
struct tracer_error *procfs_lock_memory(uint32_t pid, int *ret);
