#include "writer/services/attachments.h"

#include <pthread.h>

#include "writer/writer.h"

#define KEPT_LIMIT_MIB 256

struct kept_chunk {
	uint32_t references;
	struct chunk chunk;
	unsigned char data[];
};

struct attachments {
	pthread_mutex_t lock;
	struct map used; /* Under the lock: by key, when a segment last referred to it. */
	/* The encoder's thread's. */
	struct attachment_list kept;
	uint64_t size;
	bool warned;
};

static const struct module_ops attachments_module;

static struct attachments *attachments_of(struct writer *writer)
{
	return writer_module(writer, &attachments_module);
}

static void kept_chunk_put(struct kept_chunk *kept)
{
	if (!__atomic_sub_fetch(&kept->references, 1, __ATOMIC_ACQ_REL))
		free(kept);
}

bool attachment_renew(struct writer *writer, uint64_t key)
{
	struct attachments *attachments = attachments_of(writer);
	pthread_mutex_lock(&attachments->lock);
	struct map_entry *entry = map_find(&attachments->used, key);
	/* Unlike an event's time, this cannot be before the segment's start. */
	if (entry)
		entry->value = now_ns();
	pthread_mutex_unlock(&attachments->lock);
	return entry;
}

void attachment_add(struct writer *writer, uint64_t key, struct bytes data)
{
	struct attachments *attachments = attachments_of(writer);
	if (attachment_renew(writer, key))
		return;
	pthread_mutex_lock(&attachments->lock);
	struct map_entry *entry = map_insert(&attachments->used, key);
	if (entry)
		entry->value = now_ns();
	pthread_mutex_unlock(&attachments->lock);
	if (entry)
		encoder_attach(writer_encoder(writer), key, data);
	else
		writer_fail(writer, tracer_error_nomem());
}

static void warn_full(struct attachments *attachments, struct writer *writer)
{
	if (attachments->warned)
		return;
	attachments->warned = true;
	json_t *text = json_sprintf("the code in use has reached %d MiB, and some objects will "
				    "lack theirs; trace fewer programs",
				    KEPT_LIMIT_MIB);
	writer_reply(writer, "warning", json_pack("{s:o}", "text", text));
}

struct tracer_error *attachments_keep(struct writer *writer, const struct chunk *chunk)
{
	struct attachments *attachments = attachments_of(writer);
	if (attachments->size + chunk->data.size > KEPT_LIMIT_MIB * MIB) {
		warn_full(attachments, writer);
		return NULL;
	}
	struct kept_chunk *kept = malloc(sizeof(*kept) + chunk->data.size);
	if (!kept || !vec_push(&attachments->kept.chunks, kept)) {
		free(kept);
		return tracer_error_nomem();
	}
	*kept = (struct kept_chunk){ 1, { chunk->header, { kept->data, chunk->data.size } } };
	memcpy(kept->data, chunk->data.data, chunk->data.size);
	attachments->size += chunk->data.size;
	return NULL;
}

void attachments_expire(struct writer *writer, uint64_t time)
{
	struct attachments *attachments = attachments_of(writer);
	size_t count = 0;
	pthread_mutex_lock(&attachments->lock);
	vec_for_each(&attachments->kept.chunks, kept) {
		uint64_t key = (*kept)->chunk.header.value;
		const struct map_entry *entry = map_find(&attachments->used, key);
		if (entry && entry->value >= time) {
			attachments->kept.chunks.items[count++] = *kept;
			continue;
		}
		map_remove(&attachments->used, key);
		attachments->size -= (*kept)->chunk.data.size;
		kept_chunk_put(*kept);
	}
	attachments->kept.chunks.count = count;
	pthread_mutex_unlock(&attachments->lock);
}

struct tracer_error *attachment_list_take(struct attachment_list *list, struct writer *writer)
{
	vec_for_each(&attachments_of(writer)->kept.chunks, kept) {
		if (!vec_push(&list->chunks, *kept))
			return tracer_error_nomem();
		__atomic_add_fetch(&(*kept)->references, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

struct tracer_error *attachment_list_write(const struct attachment_list *list, struct sink *sink)
{
	for (size_t i = 0; i < list->chunks.count; i++)
		TRY(sink->write(sink, &list->chunks.items[i]->chunk));
	return NULL;
}

void attachment_list_deinit(struct attachment_list *list)
{
	vec_for_each(&list->chunks, kept)
		kept_chunk_put(*kept);
	vec_deinit(&list->chunks);
}

static struct tracer_error *attachments_init(struct writer *writer, void *state, bool *active)
{
	*active = true;
	pthread_mutex_init(&((struct attachments *)state)->lock, NULL);
	return NULL;
}

static void attachments_deinit(struct writer *writer, void *state)
{
	struct attachments *attachments = state;
	attachment_list_deinit(&attachments->kept);
	map_deinit(&attachments->used);
}

static const struct module_ops attachments_module = {
	.name = "attachments",
	.state_size = sizeof(struct attachments),
	.init = attachments_init,
	.deinit = attachments_deinit,
};
REGISTER(modules, attachments_module);
