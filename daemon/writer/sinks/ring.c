/*
 * Keeps the trace in memory, and writes it out on request and at the end. A snapshot passes three
 * threads: the writer's waits until the request's time has been handled, the encoder's takes an
 * image of the store, and the ring's own writes it, so that a slow file stalls neither of them.
 */
#include "writer/sinks/ring.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>

#include "writer/sinks/ring_store.h"

#define SNAPSHOT_LIMIT 4
#define FEEDER_PATIENCE (2 * SEC)
/* Eviction frees a segment at a time, so this many keep the ring nearly full. */
#define SEGMENTS_PER_RING 16
#define SEGMENT_MAX_SIZE (4 * MIB)

struct snapshot {
	int fd;
	uint64_t time;	/* What it must cover. */
	uint64_t since; /* What it may leave out lies before this. */
	bool fed;
	uint64_t ticket; /* Of a client's request, or 0. */
	ring_done_fn *done;
	void *arg;
	struct ring_image image;
	struct tracer_error *error;
};

struct ring {
	struct sink sink;
	struct writer *writer;
	struct ring_store store;

	/* A queue: each counter has its thread, and written <= imaged <= flushed <= requested. */
	struct snapshot snapshots[SNAPSHOT_LIMIT];
	uint64_t requested, flushed, imaged, written;
	sem_t work; /* Posted for each image, and once more to end the thread. */
	pthread_t thread;
	bool has_thread;
};

static const struct module_ops ring_module;

static struct snapshot *snapshot_at(struct ring *ring, uint64_t number)
{
	return &ring->snapshots[number % SNAPSHOT_LIMIT];
}

static void reply(struct writer *writer, uint64_t ticket, uint64_t bytes, struct tracer_error *err)
{
	json_t *fields = err ? message_error_fields(err) : json_object();
	json_object_set_new(fields, "ticket", json_integer((json_int_t)ticket));
	json_object_set_new(fields, "bytes", json_integer((json_int_t)bytes));
	writer_reply(writer, "saved", fields);
}

static void snapshot_write(struct ring *ring)
{
	struct snapshot snapshot = *snapshot_at(ring, ring->written);
	uint64_t bytes = 0;
	struct tracer_error *err =
		snapshot.error ?: ring_image_write(&snapshot.image, snapshot.fd, &bytes);
	ring_image_deinit(&snapshot.image);
	close(snapshot.fd);
	__atomic_add_fetch(&ring->written, 1, __ATOMIC_RELEASE);
	if (snapshot.ticket)
		reply(ring->writer, snapshot.ticket, bytes, err);
	else if (snapshot.done)
		snapshot.done(ring->writer, snapshot.arg, bytes, err);
	else
		tracer_error_destroy(err);
}

static void *ring_thread(void *arg)
{
	struct ring *ring = arg;
	while (!TEMP_FAILURE_RETRY(sem_wait(&ring->work)) &&
	       ring->written < __atomic_load_n(&ring->imaged, __ATOMIC_ACQUIRE))
		snapshot_write(ring);
	return NULL;
}

static struct tracer_error *image_of(struct ring *ring, uint64_t since, struct ring_image *image)
{
	TRY(ring_image_take(image, &ring->store, since));
	return attachment_list_take(&image->attachments, ring->writer);
}

static void take_image(void *arg)
{
	struct ring *ring = arg;
	struct snapshot *snapshot = snapshot_at(ring, ring->imaged);
	snapshot->error = image_of(ring, snapshot->since, &snapshot->image);
	__atomic_add_fetch(&ring->imaged, 1, __ATOMIC_RELEASE);
	sem_post(&ring->work);
}

static void flush_next(struct ring *ring, uint64_t time)
{
	ring->flushed++;
	encoder_flush(writer_encoder(ring->writer), time);
	encoder_call(writer_encoder(ring->writer), take_image, ring);
}

static bool feeders_ready(struct writer *writer)
{
	bool ready = true;
	registry_for_each(ring_feeders, feeder)
		ready &= feeder->ready(writer);
	return ready;
}

static bool enqueue(struct ring *ring, int fd, struct snapshot snapshot)
{
	if (ring->requested - __atomic_load_n(&ring->written, __ATOMIC_ACQUIRE) == SNAPSHOT_LIMIT)
		return false;
	snapshot.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (snapshot.fd < 0)
		return false;
	snapshot.time = snapshot.time ?: now_ns();
	if (!snapshot.fed) {
		registry_for_each(ring_feeders, feeder)
			feeder->request(ring->writer);
		snapshot.fed = feeders_ready(ring->writer);
	}
	*snapshot_at(ring, ring->requested++) = snapshot;
	return true;
}

bool ring_snapshot(struct writer *writer, int fd, ring_done_fn *done, void *arg)
{
	struct ring *ring = writer_module(writer, &ring_module);
	return ring && enqueue(ring, fd, (struct snapshot){ .done = done, .arg = arg });
}

bool ring_snapshot_since(struct writer *writer, uint64_t since, int fd, ring_done_fn *done,
			 void *arg)
{
	struct ring *ring = writer_module(writer, &ring_module);
	struct snapshot snapshot = {
		.time = writer_time(writer), .since = since, .fed = true, .done = done, .arg = arg
	};
	return ring && enqueue(ring, fd, snapshot);
}

static bool ring_message(struct writer *writer, void *state, const struct message *message)
{
	if (!message_is(message, "snapshot"))
		return false;
	uint64_t ticket = message_number(message, "ticket");
	if (!enqueue(
		    state, message_fd(message, "output", 0),
		    (struct snapshot){ .ticket = ticket, .time = message_number(message, "time") }))
		reply(writer, ticket, 0,
		      tracer_error_create(-EBUSY,
					  "%d snapshots are under way; try again after them",
					  SNAPSHOT_LIMIT));
	return true;
}

static void ring_poll(struct writer *writer, void *state)
{
	struct ring *ring = state;
	while (ring->flushed < ring->requested) {
		struct snapshot *next = snapshot_at(ring, ring->flushed);
		if (!next->fed &&
		    (feeders_ready(writer) || now_ns() - next->time > FEEDER_PATIENCE)) {
			next->fed = true;
			next->time = now_ns();
		}
		if (!next->fed || writer_time(writer) < next->time)
			return;
		flush_next(ring, writer_time(writer));
	}
}

static void ring_finish(struct writer *writer, void *state, uint64_t time)
{
	struct ring *ring = state;
	while (ring->flushed < ring->requested)
		flush_next(ring, time);
}

static struct tracer_error *ring_sink_write(struct sink *sink, const struct chunk *chunk)
{
	struct ring *ring = (struct ring *)sink;
	if (chunk->header.type == CHUNK_ATTACHMENT)
		return attachments_keep(ring->writer, chunk);
	TRY(ring_store_add(&ring->store, chunk));
	attachments_expire(ring->writer, ring_store_start_time(&ring->store));
	return NULL;
}

static void join_thread(struct ring *ring)
{
	if (!ring->has_thread)
		return;
	sem_post(&ring->work);
	pthread_join(ring->thread, NULL);
	ring->has_thread = false;
}

static struct tracer_error *ring_sink_finish(struct sink *sink)
{
	struct ring *ring = (struct ring *)sink;
	join_thread(ring);
	scoped(ring_image_deinit) struct ring_image image = { 0 };
	TRY(image_of(ring, 0, &image));
	/* The output may be memory too; this way the trace moves there instead of doubling. */
	ring_store_deinit(&ring->store);
	uint64_t bytes;
	return ring_image_write(
		&image, message_fd(&writer_recording(ring->writer)->request, "output", 0), &bytes);
}

static struct tracer_error *ring_init(struct writer *writer, void *state, bool *active)
{
	struct ring *ring = state;
	ring->store.limit = recording_number(writer_recording(writer), "ring");
	if (!ring->store.limit)
		return NULL;
	ring->sink.write = ring_sink_write;
	ring->writer = writer;
	sem_init(&ring->work, 0, 0);
	int result = pthread_create(&ring->thread, NULL, ring_thread, ring);
	if (result)
		return tracer_error_create(result, "start the thread for snapshots");
	ring->has_thread = *active = true;
	writer_redirect(writer, &ring->sink, ring_sink_finish,
			MIN(ring->store.limit / SEGMENTS_PER_RING, SEGMENT_MAX_SIZE));
	return NULL;
}

static void ring_deinit(struct writer *writer, void *state)
{
	struct ring *ring = state;
	join_thread(ring);
	ring_store_deinit(&ring->store);
}

static const struct module_ops ring_module = {
	.name = "ring",
	.state_size = sizeof(struct ring),
	.init = ring_init,
	.poll = ring_poll,
	.message = ring_message,
	.finish = ring_finish,
	.deinit = ring_deinit,
};
REGISTER(modules, ring_module);
