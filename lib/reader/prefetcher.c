#include "reader/prefetcher.h"

#include <pthread.h>
#include <sched.h>
#include <zstd.h>

#include "base/thread.h"
#include "format/columns.h"
#include "reader/dictionary.h"

#define BATCH_COUNT 4
#define BATCH_SIZE (128 * KIB)
#define THREAD_STACK_SIZE (256 * KIB)

enum prefetcher_stage {
	PREFETCHER_IDLE,
	PREFETCHER_LOADING,
	PREFETCHER_DECODING,
	PREFETCHER_DONE,
	PREFETCHER_FAILED,
};

/*
 * The work is done in steps, by whichever thread sets `busy`: the reader's takes a step itself
 * rather than wait for a prefetcher that has not been given a CPU. No step allocates, so the thread
 * gets no malloc arena, and a fork at any moment leaves pointers that the child can free.
 */
struct prefetcher {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t has_work, has_result;
	enum prefetcher_stage stage;
	bool busy, closing;
	unsigned filled, returned; /* Counts of batches. */
	bool lent;		   /* Whether the reader has the oldest batch. */

	int fd;
	struct found_chunk chunk;
	kind_set kinds;
	ZSTD_DCtx *zstd;
	struct buf stored, payload;
	struct column_reader columns;
	size_t batch_sizes[BATCH_COUNT];
	unsigned char *batches;
};

static enum prefetcher_stage chunk_load(struct prefetcher *prefetcher)
{
	const struct chunk_header *header = &prefetcher->chunk.header;
	if (pread(prefetcher->fd, prefetcher->stored.data, header->stored_size,
		  (off_t)(prefetcher->chunk.offset + CHUNK_HEADER_SIZE)) != header->stored_size ||
	    ZSTD_decompressDCtx(prefetcher->zstd, prefetcher->payload.data, header->raw_size,
				prefetcher->stored.data, header->stored_size) != header->raw_size)
		return PREFETCHER_FAILED;
	struct cursor cur = cursor_of((struct bytes){ prefetcher->payload.data, header->raw_size });
	dictionary_skip_strings_and_stacks(&cur);
	column_reader_locate(&prefetcher->columns, &cur, header);
	return PREFETCHER_DECODING;
}

static enum prefetcher_stage batch_fill(struct prefetcher *prefetcher, unsigned index)
{
	prefetcher->batch_sizes[index] =
		column_reader_read_changes(&prefetcher->columns, prefetcher->kinds,
					   prefetcher->batches + index * BATCH_SIZE, BATCH_SIZE);
	return prefetcher->columns.left ? PREFETCHER_DECODING : PREFETCHER_DONE;
}

static bool step_is_ready(const struct prefetcher *prefetcher)
{
	return !prefetcher->busy && (prefetcher->stage == PREFETCHER_LOADING ||
				     (prefetcher->stage == PREFETCHER_DECODING &&
				      prefetcher->filled - prefetcher->returned < BATCH_COUNT));
}

/* Called with the lock, which it drops meanwhile. */
static void step_take(struct prefetcher *prefetcher)
{
	bool loads = prefetcher->stage == PREFETCHER_LOADING;
	unsigned index = prefetcher->filled % BATCH_COUNT;
	prefetcher->busy = true;
	pthread_mutex_unlock(&prefetcher->lock);
	enum prefetcher_stage next = loads ? chunk_load(prefetcher) : batch_fill(prefetcher, index);
	pthread_mutex_lock(&prefetcher->lock);
	prefetcher->busy = false;
	prefetcher->filled += !loads;
	if (prefetcher->stage != PREFETCHER_IDLE)
		prefetcher->stage = next;
}

static void *prefetcher_main(void *arg)
{
	struct prefetcher *prefetcher = arg;
	/* Without this, a prefetcher that is woken takes the CPU from the thread that it is to
	 * help. */
	if (sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	pthread_mutex_lock(&prefetcher->lock);
	while (!prefetcher->closing) {
		if (!step_is_ready(prefetcher)) {
			pthread_cond_wait(&prefetcher->has_work, &prefetcher->lock);
			continue;
		}
		step_take(prefetcher);
		/* A wake-up costs a good part of a batch, so each side is woken for two. */
		if (prefetcher->stage != PREFETCHER_DECODING ||
		    prefetcher->filled - prefetcher->returned >= BATCH_COUNT / 2)
			pthread_cond_signal(&prefetcher->has_result);
	}
	pthread_mutex_unlock(&prefetcher->lock);
	return NULL;
}

/* The program's signal handlers must not find themselves on a thread that it knows nothing of. */
static bool thread_start(struct prefetcher *prefetcher)
{
	pthread_attr_t attributes;
	if (pthread_attr_init(&attributes))
		return false;
	bool started = !pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE) &&
		       !thread_create_masked(&prefetcher->thread, &attributes, prefetcher_main,
					     prefetcher);
	pthread_attr_destroy(&attributes);
	if (started)
		pthread_setname_np(prefetcher->thread, "tracer-decode");
	return started;
}

void prefetcher_destroy_inherited(struct prefetcher *prefetcher)
{
	ZSTD_freeDCtx(prefetcher->zstd);
	buf_deinit(&prefetcher->stored);
	buf_deinit(&prefetcher->payload);
	free(prefetcher->batches);
	free(prefetcher);
}

struct prefetcher *prefetcher_create(int fd)
{
	struct prefetcher *prefetcher = calloc(1, sizeof(*prefetcher));
	if (!prefetcher)
		return NULL;
	prefetcher->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	prefetcher->has_work = prefetcher->has_result = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	prefetcher->fd = fd;
	prefetcher->zstd = ZSTD_createDCtx();
	prefetcher->batches = malloc(BATCH_COUNT * BATCH_SIZE);
	if (prefetcher->zstd && prefetcher->batches && thread_start(prefetcher))
		return prefetcher;
	prefetcher_destroy_inherited(prefetcher);
	return NULL;
}

void prefetcher_destroy(struct prefetcher *prefetcher)
{
	pthread_mutex_lock(&prefetcher->lock);
	prefetcher->closing = true;
	pthread_cond_signal(&prefetcher->has_work);
	pthread_mutex_unlock(&prefetcher->lock);
	pthread_join(prefetcher->thread, NULL);
	pthread_cond_destroy(&prefetcher->has_work);
	pthread_cond_destroy(&prefetcher->has_result);
	pthread_mutex_destroy(&prefetcher->lock);
	prefetcher_destroy_inherited(prefetcher);
}

bool prefetcher_start(struct prefetcher *prefetcher, const struct found_chunk *chunk,
		      kind_set kinds)
{
	if (!buf_reserve(&prefetcher->stored, chunk->header.stored_size + 1) ||
	    !buf_reserve(&prefetcher->payload, chunk->header.raw_size + 1))
		return false;
	pthread_mutex_lock(&prefetcher->lock);
	prefetcher->chunk = *chunk;
	prefetcher->kinds = kinds;
	prefetcher->filled = prefetcher->returned = 0;
	prefetcher->lent = false;
	prefetcher->stage = PREFETCHER_LOADING;
	pthread_mutex_unlock(&prefetcher->lock);
	pthread_cond_signal(&prefetcher->has_work);
	return true;
}

void prefetcher_stop(struct prefetcher *prefetcher)
{
	pthread_mutex_lock(&prefetcher->lock);
	prefetcher->stage = PREFETCHER_IDLE;
	while (prefetcher->busy)
		pthread_cond_wait(&prefetcher->has_result, &prefetcher->lock);
	pthread_mutex_unlock(&prefetcher->lock);
}

static void step_take_or_await(struct prefetcher *prefetcher)
{
	if (step_is_ready(prefetcher)) {
		step_take(prefetcher);
		pthread_cond_signal(&prefetcher->has_work);
	} else {
		pthread_cond_wait(&prefetcher->has_result, &prefetcher->lock);
	}
}

bool prefetcher_payload(struct prefetcher *prefetcher, struct bytes *ret)
{
	pthread_mutex_lock(&prefetcher->lock);
	while (prefetcher->stage == PREFETCHER_LOADING)
		step_take_or_await(prefetcher);
	bool loaded = prefetcher->stage != PREFETCHER_FAILED;
	pthread_mutex_unlock(&prefetcher->lock);
	*ret = (struct bytes){ prefetcher->payload.data, prefetcher->chunk.header.raw_size };
	return loaded;
}

bool prefetcher_next_batch(struct prefetcher *prefetcher, struct batch *ret, bool *malformed)
{
	pthread_mutex_lock(&prefetcher->lock);
	prefetcher->returned += prefetcher->lent;
	while (prefetcher->stage == PREFETCHER_DECODING &&
	       prefetcher->filled == prefetcher->returned)
		step_take_or_await(prefetcher);
	prefetcher->lent = prefetcher->filled != prefetcher->returned;
	bool runs_low = step_is_ready(prefetcher) &&
			prefetcher->filled - prefetcher->returned <= BATCH_COUNT / 2;
	unsigned index = prefetcher->returned % BATCH_COUNT;
	pthread_mutex_unlock(&prefetcher->lock);
	if (runs_low)
		pthread_cond_signal(&prefetcher->has_work);
	if (!prefetcher->lent) {
		*malformed = prefetcher->columns.failed;
		return false;
	}
	ret->next = prefetcher->batches + index * BATCH_SIZE;
	ret->end = ret->next + prefetcher->batch_sizes[index];
	return true;
}
