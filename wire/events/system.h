/* Kinds 84-99: the kernel's accounts. */
#pragma once

/* clang-format off */
#define SYSTEM_EVENTS(X) \
	/* CPU time of a thread beyond its last usage event. The thread is gone: the event's tid is 0. */ \
	X(84, teardown, F(DELTA, thread) F(UINT, cpu_ns)) \
	/* For how long a counter had the hardware, of how long, summed over the CPUs. */ \
	X(85, multiplexing, F(STRING, event) F(UINT, enabled_ns) F(UINT, running_ns)) \
	/* The process has rewritten its command line to this. The event's tid is 0. */ \
	X(86, title, F(TEXT, title)) \
	/* \
	 * The process's private memory, resident or swapped, and the three parts of its RSS. With \
	 * RESIDENT_SURVEYED, areas is as in format/areas.h. The event's tid is 0. \
	 */ \
	X(87, resident, F(DELTA, private_bytes) F(DELTA, anonymous_bytes) F(DELTA, file_bytes) \
			F(DELTA, shared_bytes) F(UINT, flags) F(DATA, areas)) \
	/* The file at path is run through a link of this name; empty once it has several names. */ \
	X(88, program_name, F(TEXT, path) F(TEXT, name))
/* clang-format on */

enum resident_flag {
	RESIDENT_SURVEYED = 1,
	/* A survey found this runtime's code. */
	RESIDENT_PYTHON = 2,
	RESIDENT_JAVA = 4,
};

enum area_kind {
	AREA_OTHER,
	AREA_MALLOC,
	AREA_STACKS,
	AREA_MANAGED, /* The heap of Go, Java or V8. */
	AREA_CODE,    /* Generated at run time. */
	AREA_KIND_COUNT,
};
