/* The fields of a sample record, and the few of them that other records end with. */
#pragma once

#include "perfdata/file.h"

/* A field that the record lacks is 0 or empty; pid, tid and cpu are then PERF_NO_ID. */
struct perf_sample {
	const struct perf_source *event; /* NULL if the file has no such event. */
	uint64_t time;
	uint32_t pid, tid, cpu;
	uint64_t ip, addr, period, weight, data_source, phys, page_size;
	uint64_t register_abi;
	struct bytes counts; /* PERF_SAMPLE_READ's. */
	struct bytes call_chain, raw, branches, registers, stack, aux;
};

/* Parses a record that the kernel defines. False if it is shorter than its event implies. */
bool perf_sample_parse(const struct perf_meta *meta, const struct perf_record *record,
		       struct perf_sample *ret);
