/*
 * The shared memory through which records pass from the collector to the writer. It is bounded:
 * when it is full, records stay in the kernel's rings, which count what they then drop. The
 * collector trusts nothing that the writer stores.
 */
#pragma once

#include "base/error.h"
#include "base/util.h"
#include "wire/records.h"

#define QUEUE_SIZE (64 * MIB)

struct queue_shared {
	uint64_t head;		    /* Bytes ever published. */
	uint64_t watermark;	    /* Every record up to this time is before the head. */
	_Alignas(64) uint64_t tail; /* Bytes ever released. */
	uint64_t previewed; /* Bytes whose mappings the writer has looked at for runtimes. */
	uint64_t handled;   /* The watermark that the writer has reached. */
	/* A record of size 0 says that the next one is at the start. */
	_Alignas(64) unsigned char data[QUEUE_SIZE + sizeof(struct record)];
};

/*
 * Stands in the queue like a record, and holds records whose times never fall. The draining threads
 * see every time anyway, and this spares the writer, of which there is one, a pass over them.
 */
struct queue_run {
	struct record header; /* Its size includes the records, and unused room after them. */
	uint64_t records_size;
};

#define QUEUE_RUN_KIND 0xffff

static inline void queue_run_init(struct queue_run *run, size_t records_size, size_t unused)
{
	*run = (struct queue_run){
		.header = { .kind = QUEUE_RUN_KIND,
			    .size = (uint32_t)(sizeof(*run) + records_size + unused) },
		.records_size = records_size,
	};
}

struct queue {
	struct queue_shared *shared;
	int memory;	     /* The file behind it, until the writer has that. */
	int doorbell;	     /* An eventfd that the writer polls. */
	uint64_t head;	     /* The collector's: bytes ever reserved. */
	bool refused;	     /* A reservation has failed since the collector last cleared this. */
	uint64_t limit;	     /* The head may go this far without another look at the tail. */
	uint64_t populated;  /* Bytes of the mapping that have their pages. */
	uint64_t tail;	     /* The furthest that the writer has claimed to be. */
	uint64_t early_turn; /* The head, when it last turned back before the end; or 0. */
	uint64_t last_lap;   /* How far from the start that was. */
};

struct tracer_error *queue_init(struct queue *queue);
/* The writer's view of the same queue. Consumes both descriptors. */
struct tracer_error *queue_adopt(struct queue *queue, int memory, int doorbell);
void queue_deinit(struct queue *queue);

bool queue_make_room(struct queue *queue, size_t size);

static inline struct record *queue_at(const struct queue *queue, uint64_t position)
{
	return (struct record *)(queue->shared->data + position % QUEUE_SIZE);
}

/* size is a multiple of 8. NULL if the queue is full. */
static inline struct record *queue_reserve(struct queue *queue, size_t size)
{
	if (unlikely(queue->head + size > queue->limit) && !queue_make_room(queue, size))
		return NULL;
	queue->head += size;
	return queue_at(queue, queue->head - size);
}

/* Takes back the last bytes of a reservation that ended at `end`, unless another has followed. */
static inline bool queue_give_back(struct queue *queue, uint64_t end, size_t size)
{
	if (queue->head != end)
		return false;
	queue->head -= size;
	return true;
}

/* Whether a reservation was refused, though the writer has handled all that it may. */
bool queue_is_stuck(const struct queue *queue);

/* Shows the writer what has been reserved, and wakes it. */
void queue_publish(struct queue *queue, uint64_t watermark);
