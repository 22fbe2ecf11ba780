#include "writer/stacks/stack_ids.h"

static bool frames_equal(const struct unwound_frame *a, const struct unwound_frame *b)
{
	return a->key.offset == b->key.offset && a->object == b->object &&
	       a->key.flags == b->key.flags;
}

static uint32_t encode_new(struct stack_ids *ids, struct encoder *encoder,
			   const struct unwound_frame *frames, size_t count)
{
	if (!vec_reserve(&ids->last, count))
		return frames_encode(encoder, 0, frames, count);
	struct encoded_frame *last = ids->last.items;
	size_t depth = 0, shared = MIN(count, ids->last.count);
	while (depth < shared && frames_equal(&last[depth].frame, &frames[count - 1 - depth]))
		depth++;
	uint32_t stack = depth ? last[depth - 1].stack : 0;
	for (; depth < count; depth++) {
		stack = frames_encode(encoder, stack, &frames[count - 1 - depth], 1);
		last[depth] = (struct encoded_frame){ frames[count - 1 - depth], stack };
	}
	ids->last.count = count;
	return stack;
}

uint32_t stack_ids_get(struct stack_ids *ids, struct encoder *encoder, const struct walked *walked)
{
	struct map_entry *entry = map_insert(&ids->known, walked->hash);
	if (entry && entry->value)
		return (uint32_t)entry->value;
	uint32_t stack = encode_new(ids, encoder, walked->frames, walked->count);
	if (entry)
		entry->value = stack;
	return stack;
}

void stack_ids_deinit(struct stack_ids *ids)
{
	map_deinit(&ids->known);
	vec_deinit(&ids->last);
}
