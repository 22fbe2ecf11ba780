/* Intel PT as a source of executed instructions. */
#pragma once

#include "insn/stream.h"

#define PT_KINDS                                                                          \
	(KIND_BIT(EVENT_pt_config) | KIND_BIT(EVENT_pt_clock) | KIND_BIT(EVENT_pt_data) | \
	 KIND_BIT(EVENT_pt_switch) | KIND_BIT(EVENT_pt_sample) | KIND_BIT(EVENT_pt_object))
#define PT_ENGINE_KINDS                                                                    \
	(PT_KINDS | KIND_BIT(EVENT_thread) | KIND_BIT(EVENT_fork) | KIND_BIT(EVENT_exec) | \
	 KIND_BIT(EVENT_comm) | KIND_BIT(EVENT_mapping))

/* Before the first event: the trace's enum pt_config_flag; 0 without PT, and for a pipe. */
struct tracer_error *pt_trace_flags(struct tracer_reader *reader, uint64_t *ret);

extern const struct insn_engine pt_engine;
