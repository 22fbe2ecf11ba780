/* Which read brought the work that a thread then stalled on, as far as its system calls tell. */
#pragma once

#include "reader/reader.h"

#define READ_DATA_LIMIT 64

struct stall_read {
	uint64_t time, bytes;
	uint32_t syscall; /* 1 + the number, or 0 if there was no read. */
	uint32_t file;
	int fd;
	/* Other descriptors that had been read and not answered: the work may have been theirs. */
	uint32_t rivals;
	uint32_t data_size;
	unsigned char data[READ_DATA_LIMIT];
};

/* Of one stretch at a time. A zeroed one is empty. */
struct stall_reads {
	struct stall_read best, last; /* best: the one that the most time followed. */
	uint64_t best_span;
	uint32_t unanswered;
	uint64_t serial;	/* Of the stretch. */
	struct map descriptors; /* The serial of the last stretch that used it, and its role. */
};

void stall_reads_restart(struct stall_reads *reads);
void stall_reads_deinit(struct stall_reads *reads);
/* Takes every syscall event of the stretch, and whether the thread slept in that call. */
struct tracer_error *stall_reads_add(struct stall_reads *reads, const struct tracer_reader *reader,
				     const struct tracer_event *event, bool slept);
struct stall_read stall_reads_choose(const struct stall_reads *reads, uint64_t end);

/* Whether the call is on a socket, a pipe or a device, through which work can come. */
bool call_is_on_channel(const struct tracer_reader *reader, const struct event_syscall *call);
/* Appends it much as `dump` would. */
void stall_read_put(struct buf *out, const struct tracer_reader *reader,
		    const struct stall_read *read);
