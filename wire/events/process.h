/* Kinds 1-15: tasks, mappings and the recording itself. */
#pragma once

/* clang-format off */
#define PROCESS_EVENTS(X) \
	/* A thread that was already there: at the attach, or in a checkpoint. */ \
	X(1, thread, F(DELTA, start_ns) F(UINT, parent_pid) F(UINT, exec_count) F(UINT, state) \
		   F(DELTA, state_since_ns) F(TEXT, comm)) \
	/* The arguments of a process that was already there, each followed by a NUL. */ \
	X(2, command, F(TEXT, argv)) \
	/* A new thread or process. The event's pid and tid are the child's. */ \
	X(3, fork, F(DELTA, start_ns) F(UINT, parent_pid) F(UINT, parent_tid) F(TEXT, comm)) \
	/* Mappings made before began_ns, its time unless it is late, were the old program's. */ \
	X(4, exec, F(UINT, old_tid) F(DELTA, began_ns) F(TEXT, comm) F(TEXT, path) F(TEXT, argv)) \
	/* status is as wait(2) gives it. */ \
	X(5, exit, F(UINT, status)) \
	X(6, comm, F(TEXT, comm)) \
	/* A signal's delivery. */ \
	X(7, signal, F(UINT, signal) F(INT, code) F(UINT, sender_pid) F(ADDR, addr)) \
	/* The thread lives on but is no longer followed. */ \
	X(8, drop, F(UINT, reason)) \
	/* Replaces whatever was mapped there. prot and flags are mmap(2)'s. */ \
	X(9, mapping, F(ADDR, start) F(UINT, size) F(ADDR, offset) F(UINT, prot) F(UINT, flags) \
		      F(UINT, device) F(UINT, inode) F(UINT, generation) F(TEXT, path) \
		      F(DATA, build_id)) \
	/* A successful call of the mmap family. brk gives the new break in addr. */ \
	X(10, mmap, F(KEY, op) F(ADDR, addr) F(UINT, size) F(UINT, prot) F(UINT, flags) \
		    F(ADDR, old_addr) F(UINT, old_size) F(UINT, duration_ns)) \
	/* The kernel's totals since the thread's birth: when it is first and last seen. */ \
	X(11, usage, F(UINT, last) F(UINT, cpu_ns) F(UINT, user_ns) F(UINT, system_ns) \
		     F(UINT, minor_faults) F(UINT, major_faults) F(UINT, voluntary_switches) \
		     F(UINT, involuntary_switches)) \
	/* count events of the named kind were dropped; cure says why, and what to change. */ \
	X(12, lost, F(UINT, count) F(STRING, what) F(STRING, cure)) \
	/* The other clocks at the event's time; 0 where one is unknown. */ \
	X(13, clock, F(DELTA, real_ns) F(DELTA, tsc)) \
	/* Something that whoever reads the trace should know. */ \
	X(14, note, F(TEXT, text)) \
	/* tracer_mark(). */ \
	X(15, mark, F(TEXT, text))
/* clang-format on */

enum task_state {
	TASK_UNKNOWN,
	TASK_RUNNING,
	TASK_RUNNABLE,
	TASK_BLOCKED,
	TASK_GONE,
};

enum drop_reason {
	DROP_CREDENTIALS = 1, /* Its credentials or dumpability changed. */
	DROP_CGROUP,	      /* It left the cgroup. */
};

enum mmap_op {
	MMAP_OP_MMAP,
	MMAP_OP_MUNMAP,
	MMAP_OP_MREMAP,
	MMAP_OP_MPROTECT,
	MMAP_OP_BRK,
};
