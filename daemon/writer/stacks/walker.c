#include "writer/stacks/walker.h"

struct tracer_error *walker_init(struct walker *walker, struct code_map *code)
{
	TRY(unwinder_create(code, &walker->unwinder));
	walker->stack = runtime_stack_create(walker->unwinder);
	return walker->stack ? NULL : tracer_error_nomem();
}

void walker_deinit(struct walker *walker)
{
	runtime_stack_destroy(walker->stack);
	unwinder_destroy(walker->unwinder);
}

/* The encoder keeps a segment's objects, so their addresses stand for them. */
static uint64_t frames_hash(const struct unwound_frame *frames, size_t count)
{
	uint64_t hash = count;
	for (size_t i = 0; i < count; i++) {
		uint64_t object = hash_number((uintptr_t)frames[i].object ^
					      (uint64_t)frames[i].key.flags << 48);
		hash = hash_number(hash ^ hash_number(object + frames[i].key.offset));
	}
	return hash;
}

struct walked walker_run(struct walker *walker, const struct walk_order *order,
			 const struct capture *capture)
{
	struct stack_snapshot snapshot;
	struct runtime_capture taken;
	struct walked walked = { 0 };
	capture_read(capture, &snapshot, &taken);
	if (order->start && !order->start(order->record, &snapshot))
		return walked;
	walked.frames = runtime_stack_walk(walker->stack, order->process, order->runtimes, &taken,
					   &walked.count);
	walked.hash = frames_hash(walked.frames, walked.count);
	return walked;
}
