#include "shared/queue.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#define LOOK_INTERVAL (256 * KIB)
#define SHORTEST_LAP (4 * MIB)

static struct tracer_error *queue_map(struct queue *queue)
{
	void *shared = mmap(NULL, sizeof(*queue->shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			    queue->memory, 0);
	if (shared == MAP_FAILED)
		return tracer_error_create(errno, "map the queue");
	queue->shared = shared;
	madvise(shared, sizeof(*queue->shared), MADV_DONTFORK);
	return NULL;
}

struct tracer_error *queue_init(struct queue *queue)
{
	*queue = (struct queue){ .memory = -1, .doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	if (queue->doorbell < 0)
		return tracer_error_create(errno, "create the queue's eventfd");
	queue->memory = memfd_create("tracer-queue", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* A writer that could shrink it could crash the collector. */
	if (queue->memory < 0 || ftruncate(queue->memory, sizeof(*queue->shared)) < 0 ||
	    fcntl(queue->memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return tracer_error_create(errno, "create the queue");
	return queue_map(queue);
}

struct tracer_error *queue_adopt(struct queue *queue, int memory, int doorbell)
{
	*queue = (struct queue){ .memory = memory, .doorbell = doorbell };
	TRY(queue_map(queue));
	close_if_open(&queue->memory);
	return NULL;
}

void queue_deinit(struct queue *queue)
{
	if (queue->shared)
		munmap(take_ptr(queue->shared), sizeof(*queue->shared));
	close_if_open(&queue->memory);
	close_if_open(&queue->doorbell);
}

/* One call costs much less than a fault for each page, and if it fails, the faults do the job. */
static void populate(struct queue *queue, uint64_t data_size)
{
	uint64_t size = ALIGN_UP(offsetof(struct queue_shared, data) + data_size, getpagesize());
	if (size <= queue->populated)
		return;
	madvise((char *)queue->shared + queue->populated, size - queue->populated,
		MADV_POPULATE_WRITE);
	queue->populated = size;
}

/* After a burst. Only at an early turn, when all that lies beyond this lap has been released. */
static void trim(struct queue *queue, uint64_t lap)
{
	uint64_t longest = MAX(lap, queue->last_lap);
	uint64_t kept = ALIGN_UP(longest + longest / 4, getpagesize());
	queue->last_lap = lap;
	if (kept < queue->populated &&
	    !madvise((char *)queue->shared + kept, queue->populated - kept, MADV_REMOVE))
		queue->populated = kept;
}

/*
 * After an early turn, until the writer has come to it. If the head meets the tail, it leaps over
 * what the writer still needs, into the memory that the turn left out. Gives how far it may go.
 */
static uint64_t room_before_turn(struct queue *queue, uint64_t tail, size_t size)
{
	uint64_t landing = queue->early_turn + QUEUE_SIZE + sizeof(struct record);
	uint64_t last_leap = tail + QUEUE_SIZE - sizeof(struct queue_run);
	if (queue->head < landing && queue->head + size <= last_leap)
		return last_leap - queue->head;
	if (queue->head < landing) {
		queue_run_init((struct queue_run *)queue_at(queue, queue->head), 0,
			       landing - queue->head - sizeof(struct queue_run));
		queue->head = landing;
	}
	return ALIGN_UP(landing, QUEUE_SIZE) - queue->head;
}

/* Gives how far the head may go, after a turn back to the start if that is due. */
static uint64_t room_find(struct queue *queue, uint64_t tail, size_t size)
{
	if (queue->early_turn && tail <= queue->early_turn)
		return room_before_turn(queue, tail, size);
	uint64_t used = MIN(queue->head - tail, QUEUE_SIZE), offset = queue->head % QUEUE_SIZE;
	uint64_t to_end = QUEUE_SIZE - offset;
	/* A recording that keeps up turns back early, and so never touches most of the memory. */
	bool early = offset >= SHORTEST_LAP && used + size <= offset / 2 && to_end >= SHORTEST_LAP;
	if (!early && (size <= to_end || used + to_end + size > QUEUE_SIZE))
		return MIN(to_end, QUEUE_SIZE - used);
	queue_at(queue, queue->head)->size = 0;
	queue->head += to_end;
	if (!early)
		return QUEUE_SIZE - used - to_end;
	queue->early_turn = queue->head - to_end;
	trim(queue, offset);
	return room_before_turn(queue, tail, size);
}

bool queue_make_room(struct queue *queue, size_t size)
{
	uint64_t tail = __atomic_load_n(&queue->shared->tail, __ATOMIC_ACQUIRE);
	/* The writer is not trusted, and a tail that went back would put the head out of bounds. */
	queue->tail = MIN(MAX(tail, queue->tail), queue->head);
	uint64_t room = room_find(queue, queue->tail, size);
	if (size > room) {
		queue->refused = true;
		return false;
	}
	queue->limit = queue->head + MIN(room, MAX(size, LOOK_INTERVAL));
	populate(queue, queue->head % QUEUE_SIZE + (queue->limit - queue->head));
	return true;
}

bool queue_is_stuck(const struct queue *queue)
{
	const struct queue_shared *shared = queue->shared;
	return queue->refused &&
	       __atomic_load_n(&shared->handled, __ATOMIC_ACQUIRE) >= shared->watermark &&
	       queue->head - __atomic_load_n(&shared->tail, __ATOMIC_ACQUIRE) >
		       QUEUE_SIZE - 2 * MIB;
}

void queue_publish(struct queue *queue, uint64_t watermark)
{
	/* The writer loads these in the opposite order. */
	__atomic_store_n(&queue->shared->head, queue->head, __ATOMIC_RELEASE);
	__atomic_store_n(&queue->shared->watermark, watermark, __ATOMIC_RELEASE);
	eventfd_write(queue->doorbell, 1);
}
