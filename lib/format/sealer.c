#include "format/sealer.h"

#include <pthread.h>
#include <zstd.h>

#include "base/util.h"
#include "format/frame_writer.h"

/* Enough for several seconds of the densest recording, while names are read or a disk stalls. */
#define QUEUED_BYTES_LIMIT (64 * MIB)
#define EVENTS_LEVEL 1
#define NAMES_LEVEL 6 /* Names are few, and are most of a profile's bytes. */

struct sealer {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	/* Under the lock. A job stays queued until it is done. */
	struct job *first, *last;
	size_t queued_bytes;
	bool closing;
	struct tracer_error *error;
	uint64_t bytes, segment_bytes;
	double ratio; /* Of the last events' size after compression to that before. */
	/* The thread's own. */
	uint32_t segments;
	struct sink *sink;
	struct namer *namer;
	struct frame_writer frames;
	ZSTD_CCtx *zstd;
	struct buf sealed;
	uint32_t sequence;
	uint64_t lost;
};

void job_deinit(struct job *job)
{
	buf_deinit(&job->payload.data);
	vec_deinit(&job->payload.ends);
	vec_for_each(&job->frames, frame)
		object_put(frame->object);
	vec_deinit(&job->frames);
}

static size_t job_size(const struct job *job)
{
	return sizeof(*job) + job->payload.data.capacity +
	       job->frames.capacity * sizeof(struct new_frame);
}

static struct tracer_error *seal(struct sealer *sealer, struct chunk_header header,
				 const struct bytes *parts, size_t part_count)
{
	bool in_segment = header.type != CHUNK_ATTACHMENT;
	if (in_segment) {
		header.segment = sealer->segments - 1;
		header.sequence = sealer->sequence++;
		sealer->lost = header.lost;
	}
	ZSTD_CCtx_reset(sealer->zstd, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(sealer->zstd, ZSTD_c_compressionLevel,
			       header.type == CHUNK_FRAMES ? NAMES_LEVEL : EVENTS_LEVEL);
	TRY(chunk_seal(sealer->zstd, &header, parts, part_count, &sealer->sealed));
	TRY(sealer->sink->write(sealer->sink,
				&(struct chunk){ header, buf_bytes(&sealer->sealed) }));
	pthread_mutex_lock(&sealer->lock);
	sealer->bytes += sealer->sealed.size;
	sealer->segment_bytes += in_segment ? sealer->sealed.size : 0;
	if (header.type == CHUNK_EVENTS)
		sealer->ratio = (double)header.stored_size / header.raw_size;
	pthread_mutex_unlock(&sealer->lock);
	return NULL;
}

static struct tracer_error *seal_payload(struct sealer *sealer, struct chunk_header header,
					 const struct payload *payload)
{
	scoped_vec VEC(struct bytes) parts = { 0 };
	if (payload->data.failed || !vec_reserve(&parts, payload->ends.count))
		return tracer_error_nomem();
	size_t start = 0;
	vec_for_each(&payload->ends, end) {
		if (*end > start)
			parts.items[parts.count++] =
				(struct bytes){ payload->data.data + start, *end - start };
		start = *end;
	}
	return seal(sealer, header, parts.items, parts.count);
}

static struct tracer_error *define_frames(struct sealer *sealer, const struct job *job)
{
	TRY(frame_writer_add(&sealer->frames, sealer->namer, job->frames.items, job->frames.count));
	for (;;) {
		scoped(job_deinit) struct job names = { 0 };
		if (!frame_writer_next(&sealer->frames, &names.payload))
			return NULL;
		struct chunk_header header = {
			.type = CHUNK_FRAMES,
			.first_time = job->header.first_time,
			.last_time = job->header.first_time,
			.lost = sealer->lost,
		};
		TRY(seal_payload(sealer, header, &names.payload));
	}
}

static struct tracer_error *write_job(struct sealer *sealer, const struct job *job)
{
	if (job->header.type == CHUNK_SEGMENT) {
		frame_writer_deinit(&sealer->frames);
		sealer->sequence = 0;
		pthread_mutex_lock(&sealer->lock);
		sealer->segments++;
		sealer->segment_bytes = 0;
		pthread_mutex_unlock(&sealer->lock);
	}
	if (job->frames.count)
		TRY(define_frames(sealer, job));
	return job->header.type ? seal_payload(sealer, job->header, &job->payload) : NULL;
}

static void *sealer_main(void *arg)
{
	struct sealer *sealer = arg;
	pthread_mutex_lock(&sealer->lock);
	while (!sealer->closing) {
		struct job *job = sealer->first;
		if (!job) {
			pthread_cond_wait(&sealer->changed, &sealer->lock);
			continue;
		}
		bool failed = sealer->error;
		pthread_mutex_unlock(&sealer->lock);
		struct tracer_error *err = failed ? NULL : write_job(sealer, job);
		if (err)
			sealer_fail(sealer, err);
		if (job->call)
			job->call(job->arg);
		size_t size = job_size(job);
		pthread_mutex_lock(&sealer->lock);
		struct job done = *job;
		job->header.type = 0;
		pthread_mutex_unlock(&sealer->lock);
		/* An object's release may be slow, and must be over when sealer_wait() returns. */
		job_deinit(&done);

		pthread_mutex_lock(&sealer->lock);
		sealer->first = job->next;
		sealer->queued_bytes -= size;
		free(job);
		pthread_cond_broadcast(&sealer->changed);
	}
	pthread_mutex_unlock(&sealer->lock);
	return NULL;
}

struct tracer_error *sealer_create(struct sink *sink, struct namer *namer, struct sealer **ret)
{
	scoped_free struct sealer *sealer = malloc(sizeof(*sealer));
	if (!sealer)
		return tracer_error_nomem();
	*sealer = (struct sealer){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.ratio = 0.5,
		.sink = sink,
		.namer = namer,
		.zstd = ZSTD_createCCtx(),
	};
	if (!sealer->zstd)
		return tracer_error_nomem();
	int errnum = pthread_create(&sealer->thread, NULL, sealer_main, sealer);
	if (errnum) {
		ZSTD_freeCCtx(sealer->zstd);
		return tracer_error_create(errnum, "start the compressing thread");
	}
	*ret = take_ptr(sealer);
	return NULL;
}

void sealer_destroy(struct sealer *sealer)
{
	if (!sealer)
		return;
	pthread_mutex_lock(&sealer->lock);
	sealer->closing = true;
	pthread_cond_broadcast(&sealer->changed);
	pthread_mutex_unlock(&sealer->lock);
	pthread_join(sealer->thread, NULL);
	for (struct job *job = sealer->first, *next; job; job = next) {
		next = job->next;
		job_deinit(job);
		free(job);
	}
	frame_writer_deinit(&sealer->frames);
	ZSTD_freeCCtx(sealer->zstd);
	buf_deinit(&sealer->sealed);
	tracer_error_destroy(sealer->error);
	free(sealer);
}

void sealer_submit(struct sealer *sealer, struct job *job)
{
	struct job *queued = malloc(sizeof(*queued));
	if (!queued) {
		job_deinit(job);
		sealer_fail(sealer, tracer_error_nomem());
		return;
	}
	*queued = *job;
	*job = (struct job){ 0 };
	pthread_mutex_lock(&sealer->lock);
	while (sealer->queued_bytes > QUEUED_BYTES_LIMIT)
		pthread_cond_wait(&sealer->changed, &sealer->lock);
	*(sealer->first ? &sealer->last->next : &sealer->first) = queued;
	sealer->last = queued;
	sealer->queued_bytes += job_size(queued);
	pthread_cond_broadcast(&sealer->changed);
	pthread_mutex_unlock(&sealer->lock);
}

void sealer_wait(struct sealer *sealer)
{
	pthread_mutex_lock(&sealer->lock);
	while (sealer->first)
		pthread_cond_wait(&sealer->changed, &sealer->lock);
	pthread_mutex_unlock(&sealer->lock);
}

void sealer_fail(struct sealer *sealer, struct tracer_error *err)
{
	pthread_mutex_lock(&sealer->lock);
	if (sealer->error)
		tracer_error_destroy(err);
	else
		sealer->error = err;
	pthread_mutex_unlock(&sealer->lock);
}

struct tracer_error *sealer_error(struct sealer *sealer)
{
	pthread_mutex_lock(&sealer->lock);
	const struct tracer_error *err = sealer->error;
	pthread_mutex_unlock(&sealer->lock);
	if (!err)
		return NULL;
	return tracer_error_create(-tracer_error_errno(err), "%s", tracer_error_message(err));
}

uint64_t sealer_bytes(struct sealer *sealer)
{
	pthread_mutex_lock(&sealer->lock);
	uint64_t bytes = sealer->bytes;
	pthread_mutex_unlock(&sealer->lock);
	return bytes;
}

uint64_t sealer_segment_bytes(struct sealer *sealer)
{
	pthread_mutex_lock(&sealer->lock);
	uint64_t bytes = sealer->segment_bytes, waiting = 0;
	for (const struct job *job = sealer->first; job; job = job->next) {
		if (job->header.type == CHUNK_SEGMENT)
			bytes = waiting = 0;
		else if (job->header.type == CHUNK_EVENTS)
			waiting += job->payload.data.size;
	}
	bytes += (uint64_t)((double)waiting * sealer->ratio);
	pthread_mutex_unlock(&sealer->lock);
	return bytes;
}
