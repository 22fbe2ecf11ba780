/*
 * What PT leaves out, for the whole trace: which thread ran on a CPU at a time, and which code it
 * had mapped. The process model knows only the present, and PT's bytes come long after it.
 */
#pragma once

#include "base/intern.h"
#include "insn/pt/code.h"
#include "model/model.h"

struct pt_object {
	const char *path;
	uint64_t key; /* Of its attachment, or 0. */
	struct pt_code code;
};

struct pt_region {
	uint64_t start, end, offset;
	const struct pt_object *object;
};

/*
 * Executable mappings that never overlapped. A new mapping joins its process's newest space, and so
 * holds from before its time; only one that replaces another starts a new space.
 */
struct pt_space {
	uint64_t since;
	VEC(struct pt_region) regions; /* Ascending. */
};

struct pt_process {
	VEC(struct pt_space) spaces;
};

struct pt_context {
	uint64_t since;
	struct task task;
	const struct pt_process *process;
};

struct pt_clock {
	uint64_t since;
	struct event_pt_clock rate;
};

/* A zeroed one is empty. After pt_sideband_finish() any thread may query it. */
struct pt_sideband {
	struct event_pt_config config;
	bool has_fine_time; /* From MTC packets, and not only from TSC packets. */
	VEC(struct pt_clock) clocks;
	struct intern object_keys;
	VEC(struct pt_object *) objects;
	const struct pt_object *kernel;
	struct map processes; /* struct pt_process by the model's index. */
	struct map threads;   /* Their contexts, by tid. */
	struct map cpus;      /* Their switches. */
	struct pt_context nobody;
	struct process no_process;
};

/* Takes any of PT_ENGINE_KINDS. */
struct tracer_error *pt_sideband_add(struct pt_sideband *sideband,
				     const struct tracer_event *event);
void pt_sideband_finish(struct pt_sideband *sideband);
void pt_sideband_deinit(struct pt_sideband *sideband);

/* The trace's time for a TSC packet's 56 bits, given a whole value from about then. 0 if none. */
uint64_t pt_sideband_time(const struct pt_sideband *sideband, uint64_t tsc, uint64_t reference);
/* The TSC value at a time, or 0. */
uint64_t pt_sideband_tsc(const struct pt_sideband *sideband, uint64_t time);
/* The thread to which PT of that CPU and time belongs, or 0. */
uint32_t pt_sideband_running(const struct pt_sideband *sideband, uint32_t cpu, uint64_t time);
/* The time of the CPU's first switch, or UINT64_MAX. */
uint64_t pt_sideband_first_switch(const struct pt_sideband *sideband, uint32_t cpu);
/* From when up to `time` no other thread was traced on the CPU; 0 if none ever was. */
uint64_t pt_sideband_alone_since(const struct pt_sideband *sideband, uint32_t cpu, uint32_t tid,
				 uint64_t time);
/* Never NULL: a thread that is not known has tid 0 and no mappings. */
const struct pt_context *pt_sideband_context(const struct pt_sideband *sideband, uint32_t tid,
					     uint64_t time);
/* NULL if it has none. */
const struct pt_space *pt_context_space(const struct pt_context *context, uint64_t time);
/* The one space of the thread, or without a tid of the CPU, between two times; else NULL. */
const struct pt_space *pt_sideband_sole_space(const struct pt_sideband *sideband, uint32_t cpu,
					      uint32_t tid, uint64_t from, uint64_t to);
/* The first time from this one on at which the thread has stored code at ip; else `time`. */
uint64_t pt_sideband_code_time(const struct pt_sideband *sideband, uint32_t tid, uint64_t ip,
			       uint64_t time);
const struct pt_region *pt_space_region(const struct pt_space *space, uint64_t ip);

/* Whether the condition holds for every context. */
bool pt_sideband_all(const struct pt_sideband *sideband,
		     bool (*condition)(void *arg, const struct task *task), void *arg);
