/*
 * Counts the blocks of an uneventful job without libipt's block decoder, which in bench_pt.py is
 * no faster than perf's on each core. Whatever is unusual is left to libipt.
 */
#pragma once

#include "insn/pt/graph.h"
#include "insn/pt/jobs.h"

/*
 * Counts into the graph a job of 64-bit user code in one address space. False, with nothing
 * counted, if it holds anything else: an error, an overflow, a filter's edge, an unknown packet.
 */
bool pt_count_job(struct pt_graph *graph, struct pt_blocks *blocks, const struct pt_job *job,
		  struct bytes trace);
