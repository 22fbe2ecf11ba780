/* A run is stored as it came, but for its list of blocks. The reader checks the rest. */
#include "arch/x86_64/x86.h"
#include "base/cursor.h"
#include "base/shortage.h"
#include "writer/modules/insn/insn.h"
#include "writer/modules/stacks.h"

struct known_block {
	uint64_t ip;
	uint64_t epoch, id; /* The last epoch that has it, and its id there. */
	size_t shape_size;
	unsigned char shape[];
};

static struct known_block *block_learn(struct insn_process *known, uint64_t id, struct cursor *cur)
{
	uint64_t ip = cursor_varint(cur);
	struct bytes shape = cursor_sized(cur);
	scoped_free struct known_block *block =
		shortage_if_null(malloc(sizeof(*block) + shape.size));
	struct map_entry *entry = block ? map_insert(&known->blocks, id) : NULL;
	if (!entry)
		return NULL;
	*block = (struct known_block){ .ip = ip, .shape_size = shape.size };
	memcpy(block->shape, shape.data, shape.size);
	free(entry->pointer);
	return entry->pointer = take_ptr(block);
}

static enum block_flow shape_flow(const struct shape *shape)
{
	const struct shape_insn *last = &shape->insns[shape->insn_count - 1];
	struct x86_insn insn;
	if (!x86_decode((struct bytes){ last->code, last->size }, &insn))
		return BLOCK_OTHER;
	if (insn.class == X86_CALL)
		return BLOCK_CALL;
	return insn.class == X86_RETURN ? BLOCK_RETURN : BLOCK_OTHER;
}

static bool block_emit(struct insn_state *state, const struct process *process,
		       const struct tracer_event *run, struct known_block *block)
{
	struct shape *shape = &state->shape;
	if (!shape_parse(block->ip, (struct bytes){ block->shape, block->shape_size }, shape))
		return false;
	uint32_t frames = 0;
	for (uint32_t i = 0; i < shape->insn_count; i++)
		frames = encoder_stack(writer_encoder(state->writer), frames,
				       stacks_frame(state->writer, process, shape->insns[i].ip, 0));
	block->epoch = state->epoch;
	block->id = state->next_block_id++;

	struct tracer_event event = *run;
	event.kind = EVENT_insn_block;
	event.heap = block->shape;
	event.insn_block = (struct event_insn_block){
		.epoch = block->epoch,
		.id = block->id,
		.ip = block->ip,
		.flow = shape_flow(shape),
		.frames = frames,
		.shape = field_span(0, block->shape_size),
	};
	writer_emit(state->writer, &event);
	return true;
}

/* Emits those that the epoch lacks, and puts the stored form of the list in state->heap. */
static bool blocks_list(struct insn_state *state, struct insn_process *known,
			const struct process *process, const struct tracer_event *run)
{
	uint64_t previous = 0;
	state->heap.size = 0;
	struct cursor cur = cursor_of(event_bytes(run, run->insn_run.blocks));
	while (cursor_left(&cur)) {
		uint64_t entry = cursor_varint(&cur);
		struct known_block *block = entry & 1 ? block_learn(known, entry >> 1, &cur)
						      : map_get(&known->blocks, entry >> 1);
		if (!block || cur.failed ||
		    (block->epoch != state->epoch && !block_emit(state, process, run, block)))
			return false;
		buf_put_varint(&state->heap, zigzag_encode(block->id - previous));
		previous = block->id;
	}
	return !state->heap.failed;
}

/* Each engine keeps to --max-insns by itself; here it holds for their sum. */
static void limit_apply(struct insn_state *state, struct event_insn_run *run)
{
	run->instructions = MIN(run->instructions, state->insns_left);
	state->instructions += run->instructions;
	state->insns_left -= run->instructions;
	if (!state->insns_left)
		writer_request_stop(state->writer, "--max-insns was reached");
}

void insn_on_run(struct writer *writer, void *arg, const struct record *record)
{
	struct insn_state *state = arg;
	struct tracer_event event;
	if (!state->insns_left)
		return;
	if (!insn_unwrap(state, record, KIND_BIT(EVENT_insn_run), &event))
		return insn_count_malformed(state);
	const struct process *process = model_process(writer_model(writer), event.pid);
	struct insn_process *known = process ? insn_process(state, event.pid) : NULL;
	if (!known || !blocks_list(state, known, process, &event))
		return insn_count_malformed(state);
	insn_globals_emit(state, known, process, &event);

	struct event_insn_run *run = &event.insn_run;
	run->epoch = state->epoch;
	run->blocks = field_span(0, state->heap.size);
	__u64 *streams[] = { &run->steps, &run->masks, &run->changes, &run->pages };
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		*streams[i] = field_append(&state->heap, event_bytes(&event, *streams[i]));
	if (state->heap.failed)
		return writer_fail(writer, tracer_error_nomem());
	event.heap = state->heap.data;
	limit_apply(state, run);
	writer_emit(writer, &event);
}
