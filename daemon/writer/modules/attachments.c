#include "writer/modules/attachments.h"

#include "writer/writer.h"

#define KEPT_LIMIT_MIB 256

struct tracer_error *attachments_keep(struct attachments *kept, struct writer *writer,
				      const struct chunk *chunk)
{
	if (kept->full)
		return NULL;
	if (kept->size + chunk->data.size > KEPT_LIMIT_MIB * MIB) {
		kept->full = true;
		json_t *text = json_sprintf("the stored code has reached %d MiB, and later objects "
					    "will lack theirs; restart the recording",
					    KEPT_LIMIT_MIB);
		writer_reply(writer, "warning", json_pack("{s:o}", "text", text));
		return NULL;
	}
	unsigned char *copy = malloc(chunk->data.size);
	if (!copy ||
	    !vec_push(&kept->chunks, (struct chunk){ chunk->header, { copy, chunk->data.size } })) {
		free(copy);
		return tracer_error_nomem();
	}
	memcpy(copy, chunk->data.data, chunk->data.size);
	kept->size += chunk->data.size;
	return NULL;
}

struct tracer_error *attachments_write(const struct attachments *kept, struct sink *sink)
{
	for (size_t i = 0; i < kept->chunks.count; i++)
		TRY(sink->write(sink, &kept->chunks.items[i]));
	return NULL;
}

void attachments_deinit(struct attachments *kept)
{
	vec_for_each(&kept->chunks, chunk)
		free((void *)chunk->data.data);
	vec_deinit(&kept->chunks);
}
