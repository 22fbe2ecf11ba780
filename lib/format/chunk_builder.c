#include "format/chunk_builder.h"

#include <pthread.h>
#include <zstd.h>

#include "base/util.h"
#include "format/frame_writer.h"

/* Enough for several seconds of the densest recording, while names are read or a disk stalls. */
#define QUEUED_BYTES_LIMIT (64 * MIB)
#define EVENTS_LEVEL 1
#define NAMES_LEVEL 6 /* Names are few, and are most of a profile's bytes. */

struct chunk_builder {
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
	struct buf compressed;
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

static struct tracer_error *compress(struct chunk_builder *builder, struct chunk_header header,
				     const struct bytes *parts, size_t part_count)
{
	bool in_segment = header.type != CHUNK_ATTACHMENT;
	if (in_segment) {
		header.segment = builder->segments - 1;
		header.sequence = builder->sequence++;
		builder->lost = header.lost;
	}
	ZSTD_CCtx_reset(builder->zstd, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(builder->zstd, ZSTD_c_compressionLevel,
			       header.type == CHUNK_FRAMES ? NAMES_LEVEL : EVENTS_LEVEL);
	TRY(chunk_compress(builder->zstd, &header, parts, part_count, &builder->compressed));
	TRY(builder->sink->write(builder->sink,
				 &(struct chunk){ header, buf_bytes(&builder->compressed) }));
	pthread_mutex_lock(&builder->lock);
	builder->bytes += builder->compressed.size;
	builder->segment_bytes += in_segment ? builder->compressed.size : 0;
	if (header.type == CHUNK_EVENTS)
		builder->ratio = (double)header.stored_size / header.raw_size;
	pthread_mutex_unlock(&builder->lock);
	return NULL;
}

static struct tracer_error *seal_payload(struct chunk_builder *builder, struct chunk_header header,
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
	return compress(builder, header, parts.items, parts.count);
}

static struct tracer_error *define_frames(struct chunk_builder *builder, const struct job *job)
{
	TRY(frame_writer_add(&builder->frames, builder->namer, job->frames.items,
			     job->frames.count));
	for (;;) {
		scoped(job_deinit) struct job names = { 0 };
		if (!frame_writer_next(&builder->frames, &names.payload))
			return NULL;
		struct chunk_header header = {
			.type = CHUNK_FRAMES,
			.first_time = job->header.first_time,
			.last_time = job->header.first_time,
			.lost = builder->lost,
		};
		TRY(seal_payload(builder, header, &names.payload));
	}
}

static struct tracer_error *write_job(struct chunk_builder *builder, const struct job *job)
{
	if (job->header.type == CHUNK_SEGMENT) {
		frame_writer_deinit(&builder->frames);
		builder->sequence = 0;
		pthread_mutex_lock(&builder->lock);
		builder->segments++;
		builder->segment_bytes = 0;
		pthread_mutex_unlock(&builder->lock);
	}
	if (job->frames.count)
		TRY(define_frames(builder, job));
	return job->header.type ? seal_payload(builder, job->header, &job->payload) : NULL;
}

static void *chunk_builder_main(void *arg)
{
	struct chunk_builder *builder = arg;
	pthread_mutex_lock(&builder->lock);
	while (!builder->closing) {
		struct job *job = builder->first;
		if (!job) {
			pthread_cond_wait(&builder->changed, &builder->lock);
			continue;
		}
		bool failed = builder->error;
		pthread_mutex_unlock(&builder->lock);
		struct tracer_error *err = failed ? NULL : write_job(builder, job);
		if (err)
			chunk_builder_fail(builder, err);
		if (job->call)
			job->call(job->arg);
		size_t size = job_size(job);
		pthread_mutex_lock(&builder->lock);
		struct job done = *job;
		job->header.type = 0;
		pthread_mutex_unlock(&builder->lock);
		/* An object's release may be slow, and must be over when chunk_builder_wait()
		 * returns. */
		job_deinit(&done);

		pthread_mutex_lock(&builder->lock);
		builder->first = job->next;
		builder->queued_bytes -= size;
		free(job);
		pthread_cond_broadcast(&builder->changed);
	}
	pthread_mutex_unlock(&builder->lock);
	return NULL;
}

struct tracer_error *chunk_builder_create(struct sink *sink, struct namer *namer,
					  struct chunk_builder **ret)
{
	scoped_free struct chunk_builder *builder = malloc(sizeof(*builder));
	if (!builder)
		return tracer_error_nomem();
	*builder = (struct chunk_builder){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.ratio = 0.5,
		.sink = sink,
		.namer = namer,
		.zstd = ZSTD_createCCtx(),
	};
	if (!builder->zstd)
		return tracer_error_nomem();
	int errnum = pthread_create(&builder->thread, NULL, chunk_builder_main, builder);
	if (errnum) {
		ZSTD_freeCCtx(builder->zstd);
		return tracer_error_create(errnum, "start the compressing thread");
	}
	*ret = take_ptr(builder);
	return NULL;
}

void chunk_builder_destroy(struct chunk_builder *builder)
{
	if (!builder)
		return;
	pthread_mutex_lock(&builder->lock);
	builder->closing = true;
	pthread_cond_broadcast(&builder->changed);
	pthread_mutex_unlock(&builder->lock);
	pthread_join(builder->thread, NULL);
	for (struct job *job = builder->first, *next; job; job = next) {
		next = job->next;
		job_deinit(job);
		free(job);
	}
	frame_writer_deinit(&builder->frames);
	ZSTD_freeCCtx(builder->zstd);
	buf_deinit(&builder->compressed);
	tracer_error_destroy(builder->error);
	free(builder);
}

void chunk_builder_submit(struct chunk_builder *builder, struct job *job)
{
	struct job *queued = malloc(sizeof(*queued));
	if (!queued) {
		job_deinit(job);
		chunk_builder_fail(builder, tracer_error_nomem());
		return;
	}
	*queued = *job;
	*job = (struct job){ 0 };
	pthread_mutex_lock(&builder->lock);
	while (builder->queued_bytes > QUEUED_BYTES_LIMIT)
		pthread_cond_wait(&builder->changed, &builder->lock);
	*(builder->first ? &builder->last->next : &builder->first) = queued;
	builder->last = queued;
	builder->queued_bytes += job_size(queued);
	pthread_cond_broadcast(&builder->changed);
	pthread_mutex_unlock(&builder->lock);
}

void chunk_builder_wait(struct chunk_builder *builder)
{
	pthread_mutex_lock(&builder->lock);
	while (builder->first)
		pthread_cond_wait(&builder->changed, &builder->lock);
	pthread_mutex_unlock(&builder->lock);
}

void chunk_builder_fail(struct chunk_builder *builder, struct tracer_error *err)
{
	pthread_mutex_lock(&builder->lock);
	if (builder->error)
		tracer_error_destroy(err);
	else
		builder->error = err;
	pthread_mutex_unlock(&builder->lock);
}

struct tracer_error *chunk_builder_error(struct chunk_builder *builder)
{
	pthread_mutex_lock(&builder->lock);
	const struct tracer_error *err = builder->error;
	pthread_mutex_unlock(&builder->lock);
	if (!err)
		return NULL;
	return tracer_error_create(-tracer_error_errno(err), "%s", tracer_error_message(err));
}

uint64_t chunk_builder_bytes(struct chunk_builder *builder)
{
	pthread_mutex_lock(&builder->lock);
	uint64_t bytes = builder->bytes;
	pthread_mutex_unlock(&builder->lock);
	return bytes;
}

uint64_t chunk_builder_segment_bytes(struct chunk_builder *builder)
{
	pthread_mutex_lock(&builder->lock);
	uint64_t bytes = builder->segment_bytes, waiting = 0;
	for (const struct job *job = builder->first; job; job = job->next) {
		if (job->header.type == CHUNK_SEGMENT)
			bytes = waiting = 0;
		else if (job->header.type == CHUNK_EVENTS)
			waiting += job->payload.data.size;
	}
	bytes += (uint64_t)((double)waiting * builder->ratio);
	pthread_mutex_unlock(&builder->lock);
	return bytes;
}
