/*
 * Follows an uneventful job through the graph of its code, many times as fast as libipt's block
 * decoder. That is a job of 64-bit user code in one address space. Anything else is left to libipt:
 * an error, an overflow, a filter's edge, an unknown packet.
 */
#pragma once

#include "insn/pt/graph.h"
#include "insn/pt/runs.h"

/* Counts into the graph. False, with nothing counted, for a job that is left to libipt. */
bool pt_count_job(struct pt_graph *graph, struct pt_blocks *blocks, const struct pt_job *job,
		  struct bytes trace);
/* Lists the steps. False, with any part of them in the output, also if there are CYC packets. */
bool pt_list_job(struct pt_graph *graph, struct pt_blocks *blocks, const struct pt_job *job,
		 struct bytes trace, struct pt_output *output);
