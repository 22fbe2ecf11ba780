/* Cuts PT's streams at PSBs into pieces that decode alone, and keeps them in a temporary file. */
#pragma once

#include "insn/pt/packets.h"
#include "insn/pt/sideband.h"

struct pt_job {
	uint64_t spool_offset;
	uint32_t size;
	uint32_t stream;   /* Dense. */
	uint32_t cpu, tid; /* Without a tid, the switches of the cpu give the thread. */
	uint64_t ip, tsc;  /* Of its PSB, or 0. */
	uint64_t reference;
	/* Its instructions' times lie between these. Until the finish, time is its event's. */
	uint64_t time, end_time;
	uint64_t next_ip;   /* Where the job that continues it starts; else 0. */
	uint64_t own_since; /* Of a sample: what ran before this time is not its thread's. */
	bool after_gap;
};

struct pt_stream;

/* Zero it and set spool_fd, which it borrows. */
struct pt_jobs {
	int spool_fd;
	uint64_t spool_size;
	VEC(struct pt_job) jobs; /* After the finish, by time, and each stream's in order. */
	struct map streams;
	uint32_t stream_count;
	uint64_t overlong; /* Stretches that were dropped for having no PSB. */
};

/* Takes a pt_data or pt_sample event. */
struct tracer_error *pt_jobs_add(struct pt_jobs *jobs, const struct pt_sideband *sideband,
				 const struct tracer_event *event);
struct tracer_error *pt_jobs_finish(struct pt_jobs *jobs, const struct pt_sideband *sideband);
void pt_jobs_deinit(struct pt_jobs *jobs);

/* Appends any bytes to the file. */
struct tracer_error *pt_jobs_spool(struct pt_jobs *jobs, struct bytes bytes);
