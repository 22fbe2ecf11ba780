#include "reader/lane.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <zstd.h>

#include "format/columns.h"
#include "reader/dictionary.h"

#define BATCH_COUNT 4
#define BATCH_SIZE (128 * KIB)
#define THREAD_STACK_SIZE (256 * KIB)

enum lane_stage {
	LANE_IDLE,
	LANE_LOADING,
	LANE_DECODING,
	LANE_DONE,
	LANE_FAILED,
};

/*
 * The work is done in steps, by whichever thread sets `busy`: the reader's takes a step itself
 * rather than wait for a lane that has not been given a CPU. No step allocates, so the thread gets
 * no malloc arena, and a fork at any moment leaves pointers that the child can free.
 */
struct lane {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t has_work, has_result;
	enum lane_stage stage;
	bool busy, closing;
	unsigned filled, returned; /* Counts of batches. */
	bool lent;		   /* Whether the reader has the oldest batch. */

	int fd;
	struct found_chunk chunk;
	uint64_t kinds;
	ZSTD_DCtx *zstd;
	struct buf stored, payload;
	struct column_reader columns;
	size_t batch_sizes[BATCH_COUNT];
	unsigned char *batches;
};

static enum lane_stage chunk_load(struct lane *lane)
{
	const struct chunk_header *header = &lane->chunk.header;
	if (pread(lane->fd, lane->stored.data, header->stored_size,
		  (off_t)(lane->chunk.offset + CHUNK_HEADER_SIZE)) != header->stored_size ||
	    ZSTD_decompressDCtx(lane->zstd, lane->payload.data, header->raw_size, lane->stored.data,
				header->stored_size) != header->raw_size)
		return LANE_FAILED;
	struct cursor cur = cursor_of((struct bytes){ lane->payload.data, header->raw_size });
	dictionary_skip_strings_and_stacks(&cur);
	column_reader_locate(&lane->columns, &cur, header);
	return LANE_DECODING;
}

static enum lane_stage batch_fill(struct lane *lane, unsigned index)
{
	lane->batch_sizes[index] = column_reader_read_changes(
		&lane->columns, lane->kinds, lane->batches + index * BATCH_SIZE, BATCH_SIZE);
	return lane->columns.left ? LANE_DECODING : LANE_DONE;
}

static bool step_is_ready(const struct lane *lane)
{
	return !lane->busy &&
	       (lane->stage == LANE_LOADING ||
		(lane->stage == LANE_DECODING && lane->filled - lane->returned < BATCH_COUNT));
}

/* Called with the lock, which it drops meanwhile. */
static void step_take(struct lane *lane)
{
	bool loads = lane->stage == LANE_LOADING;
	unsigned index = lane->filled % BATCH_COUNT;
	lane->busy = true;
	pthread_mutex_unlock(&lane->lock);
	enum lane_stage next = loads ? chunk_load(lane) : batch_fill(lane, index);
	pthread_mutex_lock(&lane->lock);
	lane->busy = false;
	lane->filled += !loads;
	if (lane->stage != LANE_IDLE)
		lane->stage = next;
}

static void *lane_main(void *arg)
{
	struct lane *lane = arg;
	/* Without this, a lane that is woken takes the CPU from the thread that it is to help. */
	if (sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	pthread_mutex_lock(&lane->lock);
	while (!lane->closing) {
		if (!step_is_ready(lane)) {
			pthread_cond_wait(&lane->has_work, &lane->lock);
			continue;
		}
		step_take(lane);
		/* A wake-up costs a good part of a batch, so each side is woken for two. */
		if (lane->stage != LANE_DECODING ||
		    lane->filled - lane->returned >= BATCH_COUNT / 2)
			pthread_cond_signal(&lane->has_result);
	}
	pthread_mutex_unlock(&lane->lock);
	return NULL;
}

/* The program's signal handlers must not find themselves on a thread that it knows nothing of. */
static bool thread_start(struct lane *lane)
{
	pthread_attr_t attributes;
	sigset_t all;
	sigfillset(&all);
	if (pthread_attr_init(&attributes))
		return false;
	bool started = !pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE) &&
		       !pthread_attr_setsigmask_np(&attributes, &all) &&
		       !pthread_create(&lane->thread, &attributes, lane_main, lane);
	pthread_attr_destroy(&attributes);
	if (started)
		pthread_setname_np(lane->thread, "tracer-decode");
	return started;
}

void lane_destroy_inherited(struct lane *lane)
{
	ZSTD_freeDCtx(lane->zstd);
	buf_deinit(&lane->stored);
	buf_deinit(&lane->payload);
	free(lane->batches);
	free(lane);
}

struct lane *lane_create(int fd)
{
	struct lane *lane = calloc(1, sizeof(*lane));
	if (!lane)
		return NULL;
	lane->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	lane->has_work = lane->has_result = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	lane->fd = fd;
	lane->zstd = ZSTD_createDCtx();
	lane->batches = malloc(BATCH_COUNT * BATCH_SIZE);
	if (lane->zstd && lane->batches && thread_start(lane))
		return lane;
	lane_destroy_inherited(lane);
	return NULL;
}

void lane_destroy(struct lane *lane)
{
	pthread_mutex_lock(&lane->lock);
	lane->closing = true;
	pthread_cond_signal(&lane->has_work);
	pthread_mutex_unlock(&lane->lock);
	pthread_join(lane->thread, NULL);
	pthread_cond_destroy(&lane->has_work);
	pthread_cond_destroy(&lane->has_result);
	pthread_mutex_destroy(&lane->lock);
	lane_destroy_inherited(lane);
}

bool lane_start(struct lane *lane, const struct found_chunk *chunk, uint64_t kinds)
{
	if (!buf_reserve(&lane->stored, chunk->header.stored_size + 1) ||
	    !buf_reserve(&lane->payload, chunk->header.raw_size + 1))
		return false;
	pthread_mutex_lock(&lane->lock);
	lane->chunk = *chunk;
	lane->kinds = kinds;
	lane->filled = lane->returned = 0;
	lane->lent = false;
	lane->stage = LANE_LOADING;
	pthread_mutex_unlock(&lane->lock);
	pthread_cond_signal(&lane->has_work);
	return true;
}

void lane_stop(struct lane *lane)
{
	pthread_mutex_lock(&lane->lock);
	lane->stage = LANE_IDLE;
	while (lane->busy)
		pthread_cond_wait(&lane->has_result, &lane->lock);
	pthread_mutex_unlock(&lane->lock);
}

static void step_take_or_await(struct lane *lane)
{
	if (step_is_ready(lane)) {
		step_take(lane);
		pthread_cond_signal(&lane->has_work);
	} else {
		pthread_cond_wait(&lane->has_result, &lane->lock);
	}
}

bool lane_payload(struct lane *lane, struct bytes *ret)
{
	pthread_mutex_lock(&lane->lock);
	while (lane->stage == LANE_LOADING)
		step_take_or_await(lane);
	bool loaded = lane->stage != LANE_FAILED;
	pthread_mutex_unlock(&lane->lock);
	*ret = (struct bytes){ lane->payload.data, lane->chunk.header.raw_size };
	return loaded;
}

bool lane_next_batch(struct lane *lane, struct batch *ret, bool *malformed)
{
	pthread_mutex_lock(&lane->lock);
	lane->returned += lane->lent;
	while (lane->stage == LANE_DECODING && lane->filled == lane->returned)
		step_take_or_await(lane);
	lane->lent = lane->filled != lane->returned;
	bool runs_low = step_is_ready(lane) && lane->filled - lane->returned <= BATCH_COUNT / 2;
	unsigned index = lane->returned % BATCH_COUNT;
	pthread_mutex_unlock(&lane->lock);
	if (runs_low)
		pthread_cond_signal(&lane->has_work);
	if (!lane->lent) {
		*malformed = lane->columns.failed;
		return false;
	}
	ret->next = lane->batches + index * BATCH_SIZE;
	ret->end = ret->next + lane->batch_sizes[index];
	return true;
}
