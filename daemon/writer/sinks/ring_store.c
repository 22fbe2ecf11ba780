#include "writer/sinks/ring_store.h"

#include "base/util.h"
#include "format/file_sink.h"

/* With fewer, a snapshot just after a segment has begun would hold its checkpoint alone. */
#define SEGMENTS_KEPT 2

/* A segment's chunks lie end to end, so that a snapshot takes few system calls. */
struct stored_segment {
	uint32_t references;
	struct chunk_header first, last;
	size_t first_size;
	struct buf data;
};

static void segment_put(struct stored_segment *segment)
{
	if (!segment || __atomic_sub_fetch(&segment->references, 1, __ATOMIC_ACQ_REL))
		return;
	buf_deinit(&segment->data);
	free(segment);
}

/* Gives back the room that doubling left unused. */
static void segment_trim(struct stored_segment *segment)
{
	unsigned char *data = realloc(segment->data.data, segment->data.size);
	if (!data)
		return;
	segment->data.data = data;
	segment->data.capacity = segment->data.size;
}

static struct stored_segment *newest(const struct ring_store *store)
{
	return store->segments.count ? store->segments.items[store->segments.count - 1] : NULL;
}

static struct tracer_error *begin_segment(struct ring_store *store, const struct chunk *chunk)
{
	if (newest(store))
		segment_trim(newest(store));
	struct stored_segment *segment = calloc(1, sizeof(*segment));
	if (!segment || !vec_push(&store->segments, segment)) {
		free(segment);
		return tracer_error_nomem();
	}
	segment->references = 1;
	segment->first = chunk->header;
	segment->first_size = chunk->data.size;
	return NULL;
}

static void evict_oldest(struct ring_store *store)
{
	struct stored_segment **segments = store->segments.items;
	store->size -= segments[0]->data.size;
	segment_put(segments[0]);
	memmove(segments, segments + 1, --store->segments.count * sizeof(struct stored_segment *));
}

struct tracer_error *ring_store_add(struct ring_store *store, const struct chunk *chunk)
{
	if (chunk->header.type == CHUNK_SEGMENT || !newest(store))
		TRY(begin_segment(store, chunk));
	struct stored_segment *segment = newest(store);
	buf_put(&segment->data, chunk->data.data, chunk->data.size);
	if (segment->data.failed)
		return tracer_error_nomem();
	segment->last = chunk->header;
	store->size += chunk->data.size;
	while (store->size > store->limit && store->segments.count > SEGMENTS_KEPT)
		evict_oldest(store);
	return NULL;
}

uint64_t ring_store_start_time(const struct ring_store *store)
{
	return store->segments.items[0]->first.first_time;
}

void ring_store_deinit(struct ring_store *store)
{
	vec_for_each(&store->segments, segment)
		segment_put(*segment);
	vec_deinit(&store->segments);
	store->size = 0;
}

static struct stored_segment *segment_copy(const struct stored_segment *segment)
{
	struct stored_segment *copy = malloc(sizeof(*copy));
	if (!copy)
		return NULL;
	*copy = (struct stored_segment){
		1, segment->first, segment->last, segment->first_size, {}
	};
	buf_put(&copy->data, segment->data.data, segment->data.size);
	if (copy->data.failed)
		segment_put(take_ptr(copy));
	return copy;
}

struct tracer_error *ring_image_take(struct ring_image *image, const struct ring_store *store,
				     uint64_t since)
{
	if (!newest(store))
		return tracer_error_create(-EAGAIN, "the ring is still empty; try again");
	struct stored_segment **segments = store->segments.items;
	size_t closed = store->segments.count - 1;
	for (; closed && segments[1]->first.first_time < since; closed--)
		segments++;
	if (!vec_ensure(&image->segments, closed + 1))
		return tracer_error_nomem();
	for (size_t i = 0; i < closed; i++) {
		image->segments.items[i] = segments[i];
		__atomic_add_fetch(&segments[i]->references, 1, __ATOMIC_RELAXED);
	}
	image->segments.items[closed] = segment_copy(newest(store));
	return image->segments.items[closed] ? NULL : tracer_error_nomem();
}

/* The file needs to see a segment's first header, for its index, and the last, for its end. */
static struct tracer_error *segment_write(const struct stored_segment *segment,
					  const struct attachment_list *attachments,
					  struct sink *file)
{
	struct bytes first = { segment->data.data, segment->first_size };
	struct bytes rest = { first.data + first.size, segment->data.size - first.size };
	TRY(file->write(file, &(struct chunk){ segment->first, first }));
	if (attachments)
		TRY(attachment_list_write(attachments, file));
	return rest.size ? file->write(file, &(struct chunk){ segment->last, rest }) : NULL;
}

struct tracer_error *ring_image_write(struct ring_image *image, int fd, uint64_t *ret)
{
	scoped(file_sink_deinit) struct file_sink file;
	file_sink_init(&file, fd);
	for (size_t i = 0; i < image->segments.count; i++) {
		TRY(segment_write(image->segments.items[i], i ? NULL : &image->attachments,
				  &file.sink));
		segment_put(take_ptr(image->segments.items[i]));
	}
	TRY(file_sink_finish(&file));
	*ret = file.size;
	return NULL;
}

void ring_image_deinit(struct ring_image *image)
{
	vec_for_each(&image->segments, segment)
		segment_put(*segment);
	vec_deinit(&image->segments);
	attachment_list_deinit(&image->attachments);
}
