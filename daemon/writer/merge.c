#include "writer/merge.h"

#include <string.h>

#define BLOCK_SIZE (120 * KIB) /* Below malloc's threshold for mmap. */
#define PREFETCH_DISTANCE 512
#define CACHE_LINE_SIZE 64
#define LARGE_RECORD_SIZE 512
#define FETCH_LEAD (16 * KIB)
/* An event's record, the next stack's registers, and its innermost frames. */
#define FETCH_SIZE KIB

/* Holds pushed records. */
struct block {
	struct block *next;
	size_t runs, size, capacity;
	uint64_t data[];
};

static bool precedes(const struct run *a, const struct run *b)
{
	return a->time != b->time ? a->time < b->time : a->arrival < b->arrival;
}

static void sift_down(struct merge *merge)
{
	struct run *heap = merge->heap.items, moving = heap[0];
	size_t i = 0;
	for (size_t child = 1; child < merge->heap.count; i = child, child = 2 * i + 1) {
		child += child + 1 < merge->heap.count && precedes(&heap[child + 1], &heap[child]);
		if (!precedes(&heap[child], &moving))
			break;
		heap[i] = heap[child];
	}
	heap[i] = moving;
}

static void add_run(struct merge *merge, struct run run)
{
	if (run.next == run.end)
		return;
	run.time = ((const struct record *)run.next)->time;
	run.arrival = merge->arrivals++;
	if (!vec_push(&merge->heap, run)) {
		merge->failed = true;
		return;
	}
	if (run.block)
		run.block->runs++;
	struct run *heap = merge->heap.items;
	size_t i = merge->heap.count - 1;
	for (; i && precedes(&run, &heap[(i - 1) / 2]); i = (i - 1) / 2)
		heap[i] = heap[(i - 1) / 2];
	heap[i] = run;
}

/* The end of the records from start whose times do not fall. */
static const unsigned char *run_end(struct merge *merge, const unsigned char *start,
				    const unsigned char *limit)
{
	const unsigned char *end = start;
	for (uint64_t time = 0; end < limit;) {
		const struct record *record = (const void *)end;
		if (!record->size || record->time < time || record->kind == QUEUE_RUN_KIND)
			break;
		if (record->kind == EVENT_mapping && merge->preview)
			merge->preview(merge->preview_arg, record);
		time = record->time;
		end += record->size;
	}
	return end;
}

void merge_scan(struct merge *merge, const struct queue *queue, uint64_t head)
{
	while (merge->scanned < head) {
		const struct record *first = queue_at(queue, merge->scanned);
		const unsigned char *start = (const void *)first;
		uint64_t size = QUEUE_SIZE - merge->scanned % QUEUE_SIZE;
		struct run run = { .next = start, .end = start };
		if (first->size && first->kind == QUEUE_RUN_KIND) {
			run.next += sizeof(struct queue_run);
			run.end = run.next + ((const struct queue_run *)first)->records_size;
			size = first->size;
		} else if (first->size) {
			run.end = run_end(merge, start, start + MIN(head - merge->scanned, size));
			size = (size_t)(run.end - start);
		} else {
			merge->turn = merge->scanned;
		}
		run.end_position = merge->scanned + (size_t)(run.end - start);
		merge->scanned += size;
		add_run(merge, run);
	}
}

uint64_t merge_backlog(const struct merge *merge, uint64_t tail)
{
	bool spans_turn = merge->turn && tail <= merge->turn;
	return merge->scanned - tail - (spans_turn ? QUEUE_SIZE - merge->turn % QUEUE_SIZE : 0);
}

static void close_open_run(struct merge *merge)
{
	add_run(merge, merge->open);
	merge->open.next = merge->open.end;
}

static bool start_block(struct merge *merge, size_t size)
{
	size_t capacity = MAX(size, BLOCK_SIZE);
	struct block *block = malloc(sizeof(*block) + capacity);
	if (!block)
		return false;
	close_open_run(merge);
	*block = (struct block){ .next = merge->blocks, .capacity = capacity };
	merge->blocks = merge->filling = merge->open.block = block;
	merge->open.next = merge->open.end = (const unsigned char *)block->data;
	return true;
}

void merge_push(struct merge *merge, const struct record *record)
{
	size_t size = ALIGN_UP(record->size, 8);
	if ((!merge->filling || size > merge->filling->capacity - merge->filling->size) &&
	    !start_block(merge, size)) {
		merge->failed = true;
		return;
	}
	if (record->time < merge->open_time)
		close_open_run(merge);
	struct record *copy = memcpy((void *)merge->open.end, record, record->size);
	copy->size = (uint32_t)size;
	merge->filling->size += size;
	merge->open.end += size;
	merge->open_time = record->time;
}

static inline void note_time(struct merge *merge, uint64_t time)
{
	if (likely(time >= merge->time)) {
		merge->time = time;
	} else {
		merge->late_count++;
		merge->late_by = MAX(merge->late_by, merge->time - time);
	}
}

/*
 * Most of a stack's pages are never read, so the processor cannot guess where the next record lies,
 * and each would wait for memory. This hops over them ahead of the run, and gains on it.
 */
static void run_fetch_ahead(struct run *run)
{
	const unsigned char *at = run->fetched > run->next ? run->fetched : run->next;
	for (int hops = 0; hops < 2 && at < run->end && at - run->next < (long)FETCH_LEAD; hops++) {
		const unsigned char *limit = MIN(run->end, at + FETCH_SIZE);
		while (at < limit)
			at += ((const struct record *)at)->size;
		for (size_t offset = 0; offset < FETCH_SIZE; offset += CACHE_LINE_SIZE)
			__builtin_prefetch(at + offset);
	}
	run->fetched = at;
}

void merge_until(struct merge *merge, uint64_t time,
		 void (*fn)(void *arg, const struct record *record), void *arg)
{
	for (;;) {
		if (unlikely(merge->open.next != merge->open.end))
			close_open_run(merge);
		struct run *first = merge->heap.items;
		if (!merge->heap.count || first->time > time)
			return;
		const struct record *record = (const void *)first->next;
		note_time(merge, first->time);
		first->next += record->size;
		/* The processor follows a few streams by itself, but not one for each CPU. */
		__builtin_prefetch(first->next + PREFETCH_DISTANCE);
		__builtin_prefetch(first->next + PREFETCH_DISTANCE + CACHE_LINE_SIZE);
		if (unlikely(record->size >= LARGE_RECORD_SIZE))
			run_fetch_ahead(first);
		if (likely(first->next < first->end)) {
			first->time = ((const struct record *)first->next)->time;
		} else {
			if (first->block)
				first->block->runs--;
			*first = first[--merge->heap.count];
		}
		if (merge->heap.count > 1 &&
		    (precedes(&first[1], first) ||
		     (merge->heap.count > 2 && precedes(&first[2], first))))
			sift_down(merge);
		fn(arg, record);
	}
}

uint64_t merge_release(struct merge *merge)
{
	for (struct block **link = &merge->blocks, *block; (block = *link);) {
		if (block->runs || block == merge->filling) {
			link = &block->next;
		} else {
			*link = block->next;
			free(block);
		}
	}
	uint64_t position = merge->scanned;
	vec_for_each(&merge->heap, run)
		if (!run->block)
			position =
				MIN(position, run->end_position - (size_t)(run->end - run->next));
	return position;
}

void merge_deinit(struct merge *merge)
{
	for (struct block *block = merge->blocks, *next; block; block = next) {
		next = block->next;
		free(block);
	}
	vec_deinit(&merge->heap);
}
