#include "insn/pt/jobs.h"

#include "base/io.h"
#include "base/map_owned.h"
#include "base/util.h"
#include "insn/pt/events.h"

/* Small enough that a job's steps take a few megabytes, large enough to hide its start-up. */
#define JOB_SIZE (32 * KIB)
/* PSBs are 16 KiB apart by default. */
#define JOB_SIZE_LIMIT (16 * MIB)

struct pt_stream {
	struct buf pending; /* From the PSB of `next`, if there is one. */
	size_t searched;
	uint64_t offset; /* At which its next bytes should start. */
	bool synced;
	struct pt_job next;
};

struct tracer_error *pt_jobs_spool(struct pt_jobs *jobs, struct bytes bytes)
{
	int errnum = write_all(jobs->spool_fd, bytes.data, bytes.size);
	if (errnum)
		return tracer_error_create(errnum,
					   "write a temporary file (set TMPDIR to move it)");
	jobs->spool_size += bytes.size;
	return NULL;
}

static struct tracer_error *add_job(struct pt_jobs *jobs, struct pt_job job, struct bytes bytes)
{
	job.spool_offset = jobs->spool_size;
	job.size = (uint32_t)bytes.size;
	return vec_push(&jobs->jobs, job) ? pt_jobs_spool(jobs, bytes) : tracer_error_nomem();
}

/* Ends the stream's last job where its bytes end; whatever follows is after a gap. */
static struct tracer_error *break_stream(struct pt_jobs *jobs, struct pt_stream *stream)
{
	if (stream->synced)
		TRY(add_job(jobs, stream->next, buf_bytes(&stream->pending)));
	stream->pending.size = stream->searched = 0;
	stream->synced = false;
	return NULL;
}

static struct tracer_error *cut(struct pt_jobs *jobs, struct pt_stream *stream, size_t job_size)
{
	struct buf *pending = &stream->pending;
	size_t start = 0;
	struct psb psb;
	for (size_t from = stream->searched; psb_find(buf_bytes(pending), from, &psb);
	     from = start + job_size) {
		struct pt_job job = stream->next;
		job.next_ip = psb.ip;
		if (stream->synced)
			TRY(add_job(jobs, job,
				    (struct bytes){ pending->data + start, psb.offset - start }));
		stream->next.ip = psb.ip;
		stream->next.tsc = psb.tsc;
		stream->next.after_gap = !stream->synced;
		stream->synced = true;
		start = psb.offset;
	}
	if (!stream->synced)
		start = psb.offset;
	stream->searched = psb.offset - start;
	pending->size -= start;
	if (start)
		memmove(pending->data, pending->data + start, pending->size);
	if (pending->size < JOB_SIZE_LIMIT)
		return NULL;
	jobs->overlong++;
	return break_stream(jobs, stream);
}

static struct pt_stream *stream_of(struct pt_jobs *jobs, const struct tracer_event *event)
{
	struct pt_stream *stream = map_get_zeroed(
		&jobs->streams, pt_stream_key(event->cpu, event->tid), sizeof(*stream));
	if (stream && jobs->streams.count > jobs->stream_count)
		stream->next =
			(struct pt_job){ .stream = jobs->stream_count++,
					 .cpu = event->cpu,
					 .tid = event->cpu == TRACER_NO_CPU ? event->tid : 0 };
	return stream;
}

static struct tracer_error *add_sample(struct pt_jobs *jobs, const struct tracer_event *event)
{
	struct bytes data = event_bytes(event, event->pt_sample.data);
	const struct pt_stream *stream = stream_of(jobs, event);
	if (!stream)
		return tracer_error_nomem();
	struct psb psb;
	if (!psb_find(data, 0, &psb))
		return NULL;
	/* It has no tsc, so that all of it has the time of its sample. */
	struct pt_job job = { .stream = stream->next.stream,
			      .cpu = event->cpu,
			      .tid = event->tid,
			      .ip = psb.ip,
			      .time = event->time,
			      .after_gap = true };
	return add_job(jobs, job, (struct bytes){ data.data + psb.offset, data.size - psb.offset });
}

struct tracer_error *pt_jobs_add(struct pt_jobs *jobs, const struct pt_sideband *sideband,
				 const struct tracer_event *event)
{
	if (event->kind == EVENT_pt_sample)
		return add_sample(jobs, event);
	struct pt_stream *stream = stream_of(jobs, event);
	if (!stream)
		return tracer_error_nomem();
	struct bytes data = event_bytes(event, event->pt_data.data);
	/* The offset also shows bytes that went with a damaged part of the file. */
	if (event->pt_data.flags & PT_DATA_GAP || event->pt_data.offset != stream->offset)
		TRY(break_stream(jobs, stream));
	stream->offset = event->pt_data.offset + data.size;
	stream->next.time = event->time;
	stream->next.reference = event->pt_data.tsc;
	buf_put(&stream->pending, data.data, data.size);
	if (stream->pending.failed)
		return tracer_error_nomem();
	/* Snapshots overlap. With a job for each PSB, the repeats are the jobs of equal tsc. */
	return cut(jobs, stream, sideband->config.flags & PT_SNAPSHOT ? 1 : JOB_SIZE);
}

static int by_stream(const void *left, const void *right)
{
	const struct pt_job *a = left, *b = right;
	return COMPARE(a->stream, b->stream) ?: COMPARE(a->spool_offset, b->spool_offset);
}

static int by_time(const void *left, const void *right)
{
	const struct pt_job *a = left, *b = right;
	return COMPARE(a->time, b->time) ?: COMPARE(a->spool_offset, b->spool_offset);
}

/* Where a snapshot starts inside the previous one, drops what it repeats of that. */
static void drop_repeats(struct pt_jobs *jobs)
{
	size_t kept = 0;
	vec_for_each(&jobs->jobs, job) {
		for (; job->after_gap && job->tsc && kept; kept--) {
			const struct pt_job *old = &jobs->jobs.items[kept - 1];
			if (old->stream != job->stream || old->tsc < job->tsc)
				break;
			if (old->tsc == job->tsc)
				job->after_gap = old->after_gap;
		}
		jobs->jobs.items[kept++] = *job;
	}
	jobs->jobs.count = kept;
}

/* A sample has the newest bytes of its CPU, and threads take turns there. */
static void find_own_part(struct pt_job *job, const struct pt_sideband *sideband)
{
	job->reference = pt_sideband_tsc(sideband, job->time);
	if (job->reference)
		job->own_since = pt_sideband_alone_since(sideband, job->cpu, job->tid, job->time);
}

struct tracer_error *pt_jobs_finish(struct pt_jobs *jobs, const struct pt_sideband *sideband)
{
	map_for_each(&jobs->streams, entry) {
		struct pt_stream *stream = entry->pointer;
		TRY(break_stream(jobs, stream));
		buf_deinit(&stream->pending);
	}
	vec_sort(&jobs->jobs, by_stream);
	if (sideband->config.flags & PT_SNAPSHOT)
		drop_repeats(jobs);
	struct pt_job *previous = NULL;
	vec_for_each(&jobs->jobs, job) {
		if (job->tid && job->cpu != TRACER_NO_CPU)
			find_own_part(job, sideband);
		uint64_t time = pt_sideband_time(sideband, job->tsc, job->reference);
		job->time = time ?: job->time;
		job->end_time = time ? UINT64_MAX : job->time;
		if (previous && previous->stream == job->stream) {
			job->time = MAX(job->time, previous->time);
			job->end_time = MAX(job->time, job->end_time);
			previous->end_time = MIN(previous->end_time, job->time);
		}
		previous = job;
	}
	vec_sort(&jobs->jobs, by_time);
	return NULL;
}

void pt_jobs_deinit(struct pt_jobs *jobs)
{
	map_for_each(&jobs->streams, entry)
		buf_deinit(&((struct pt_stream *)entry->pointer)->pending);
	map_free_all(&jobs->streams);
	vec_deinit(&jobs->jobs);
}
