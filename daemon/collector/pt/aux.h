/* A perf event's AUX area: the buffer that the CPU writes its trace into. */
#pragma once

#include <linux/perf_event.h>

#include "base/buf.h"
#include "base/error.h"

#define AUX_MARK_SIZE 1024

/* A zeroed one is unmapped. Positions count bytes from the start, and grow without wrapping. */
struct aux_area {
	struct perf_event_mmap_page *control;
	unsigned char *data;
	uint64_t size;
	uint64_t tail;
	/* When overwritten: the bytes before tail as last seen, which change when a lap passes. */
	unsigned char mark[AUX_MARK_SIZE];
};

/* control is the mapped first page of fd. size is a power of two, of a page or more. */
struct tracer_error *aux_map(struct aux_area *aux, int fd, struct perf_event_mmap_page *control,
			     uint64_t size, bool overwrite);
void aux_unmap(struct aux_area *aux);

/* For a full trace: where the finished chunks end, and the next unread bytes before `end`. */
uint64_t aux_head(const struct aux_area *aux);
struct bytes aux_peek(const struct aux_area *aux, uint64_t end);
/*
 * Gives the space before tail back to the kernel. False if it may have found none in the meantime,
 * in which case it has disabled the event without a word.
 */
bool aux_release(struct aux_area *aux);

/* For an overwritten area whose events are disabled: appends what is new since the last call. */
void aux_snapshot(struct aux_area *aux, struct buf *out);
