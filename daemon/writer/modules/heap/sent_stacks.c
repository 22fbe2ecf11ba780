#include "writer/modules/heap/sent_stacks.h"

#include "base/map_owned.h"
#include "base/shortage.h"
#include "writer/modules/stacks.h"

#define SENT_BYTES_LIMIT (256 * MIB) /* Of all processes together. */

/*
 * A stack as a hook sent it, which is looked up anew in each segment that uses it; or one that BPF
 * captured, which has no frames and pins its site.
 */
struct sent_stack {
	struct live_site *site;
	uint64_t time;
	uint32_t segment, count;
	uint64_t frames[];
};

static void stack_destroy(struct sent_stacks *stacks, struct sent_stack *stack)
{
	*stacks->total_bytes -= sizeof(*stack) + 8 * (size_t)stack->count;
	if (!stack->count)
		stack->site->pins--;
	free(stack);
}

bool sent_stacks_forget(struct sent_stacks *stacks, uint64_t before)
{
	bool whole = true;
	struct map kept = { 0 };
	map_for_each(&stacks->by_key, entry) {
		struct sent_stack *stack = entry->pointer;
		struct map_entry *moved =
			stack->time >= before ? map_insert(&kept, entry->key) : NULL;
		if (moved) {
			moved->pointer = stack;
			continue;
		}
		whole &= stack->time < before;
		stack_destroy(stacks, stack);
	}
	map_deinit(&stacks->by_key);
	stacks->by_key = kept;
	return whole;
}

static struct sent_stack *stack_keep(struct sent_stacks *stacks,
				     const struct heap_alloc_record *record)
{
	size_t size = record->header.size - sizeof(*record);
	if (!size || size > 8UL * HEAP_DEPTH_LIMIT ||
	    *stacks->total_bytes + size > SENT_BYTES_LIMIT)
		return NULL;
	scoped_free struct sent_stack *stack = shortage_if_null(malloc(sizeof(*stack) + size));
	struct map_entry *entry = stack ? map_insert(&stacks->by_key, record->stack_key) : NULL;
	if (!entry)
		return NULL;
	*stack = (struct sent_stack){ .time = record->header.time, .count = (uint32_t)(size / 8) };
	memcpy(stack->frames, record->frames, size);
	*stacks->total_bytes += sizeof(*stack) + size;
	return entry->pointer = take_ptr(stack);
}

static uint32_t frames_encode_sent(struct writer *writer, uint32_t pid, const uint64_t *frames,
				   size_t count)
{
	const struct process *process = model_process(writer_model(writer), pid);
	struct encoder *encoder = writer_encoder(writer);
	uint32_t stack = 0;
	if (recording_flag(writer_recording(writer), "no_stacks"))
		count = 1;
	while (process && count--) {
		uint64_t frame = frames[count], address = frame & ~HEAP_FRAME_CUT;
		struct frame_key cut = { address % CUT_REASON_COUNT, FRAME_TRUNCATED };
		uint32_t id = frame & HEAP_FRAME_CUT
				      ? encoder_frame(encoder, NULL, cut)
				      : stacks_frame(writer, process, address, FRAME_RETURN);
		stack = encoder_stack(encoder, stack, id);
	}
	return stack;
}

struct live_site *sent_stacks_site(struct sent_stacks *stacks, struct writer *writer,
				   const struct heap_alloc_record *record)
{
	static const uint64_t unknown = HEAP_FRAME_CUT | CUT_UNKNOWN;
	struct live_heap *live = stacks->live;
	struct sent_stack *stack =
		map_get(&stacks->by_key, record->stack_key) ?: stack_keep(stacks, record);
	if (!stack)
		return live_heap_site(live, frames_encode_sent(writer, live->pid, &unknown, 1));
	if (unlikely(stack->count && (!stack->site || stack->segment != live->segment))) {
		stack->site = live_heap_site(
			live, frames_encode_sent(writer, live->pid, stack->frames, stack->count));
		stack->segment = live->segment;
	}
	struct live_site *site = stack->site;
	if (unlikely(record->stack_key & HEAP_KEY_ONCE)) {
		stack_destroy(stacks, stack);
		map_remove(&stacks->by_key, record->stack_key);
	}
	return site;
}

void sent_stacks_keep_capture(struct sent_stacks *stacks, struct writer *writer,
			      const struct heap_trap_record *trap)
{
	if (map_find(&stacks->by_key, trap->argument) || *stacks->total_bytes >= SENT_BYTES_LIMIT)
		return;
	uint32_t id = writer_stack(writer, &trap->header);
	struct live_site *site = id ? live_heap_site(stacks->live, id) : NULL;
	struct sent_stack *stack =
		site ? map_get_zeroed(&stacks->by_key, trap->argument, sizeof(*stack)) : NULL;
	if (!stack)
		return;
	*stack = (struct sent_stack){ .site = site, .time = trap->header.time };
	site->pins++;
	*stacks->total_bytes += sizeof(*stack);
}
