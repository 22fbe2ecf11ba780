/* What the injector writes into the agent's memory, and finds there again at the next attach. */
#pragma once

#include "wire/hook_session.h"

#define AGENT_SESSION_LIMIT 4 /* Recordings of one process at once. */
#define AGENT_OBJECT_LIMIT 1024
#define AGENT_DETOUR_LIMIT 255
#define AGENT_PYTHON_TABLE_LIMIT 4
#define AGENT_DETOUR_SIZE 5
#define AGENT_DETOUR_ROOM 32768 /* The size of agent_detour. */

/* Who has a session. */
struct agent_lease {
	__u64 id;	   /* The inode of the recording's trap. */
	__u64 owner_start; /* The start time of the process that will detach. */
	__u32 owner;
	__u32 generation; /* Threads start afresh when it changes. */
};

/* Code that is never unloaded. */
struct agent_object {
	__u64 start, end, frame_index;
};

/* An allocator's function, for which a way to a hook has been built. */
struct agent_detour {
	__u64 function, inode;
	__u64 site, landing;
	__u8 original[AGENT_DETOUR_SIZE]; /* At the site. */
};

/* Addresses in the process; 0 for what it lacks. */
struct agent_python {
	__u64 thread_state, version;
	__u64 functions[4]; /* Of its allocator: malloc, calloc, realloc and free. */
	__u64 tables[AGENT_PYTHON_TABLE_LIMIT]; /* Where it keeps those four. */
};

/* What is true of the program for as long as it runs. */
struct agent_program {
	__u64 clock_gettime, getcpu;
	__u64 find_object; /* glibc's _dl_find_object(). Without it, `objects` has to do. */
	__u64 main_stack_top;
	__u32 tid_offset; /* From the thread pointer. */
	bool has_interpreter;
	struct agent_python python;
};

/* The injector may die between two writes, so a count or a bit comes after what it stands for. */
struct agent_control {
	__u8 listeners; /* A bit for each session that is in use. */
	__u8 detour_count;
	struct agent_lease leases[AGENT_SESSION_LIMIT];
	struct agent_program program;
	struct agent_detour detours[AGENT_DETOUR_LIMIT];
	struct agent_object objects[AGENT_OBJECT_LIMIT]; /* Up to the first that ends at 0. */
};

/* Of the memfd that has a session's trap. */
#define AGENT_TRAP_NAME "tracer-heap-trap"
