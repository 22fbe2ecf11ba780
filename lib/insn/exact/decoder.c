#include "insn/exact/decoder.h"

#include "base/cursor.h"
#include "insn/exact/lanes.h"

/* Bounds what a damaged list of blocks can make a run cost. */
#define RUN_PAIR_LIMIT (4u << 20)

#define RECENT_PAGES 64

struct known_page {
	uint64_t page, frame;
};

struct exact_decoder {
	const struct tracer_reader *reader;
	bool with_accesses;
	uint64_t epoch, skipped;
	struct map blocks; /* By id. */

	/* The run being decoded. */
	VEC(struct exact_block *) run_blocks;
	uint64_t insns_left;
	struct cursor steps, masks, changes, pages;
	uint64_t page_pair; /* The pair whose page the next frame is for. */
	uint64_t last_frame;
	struct map frames; /* By page. */
	struct known_page recent_pages[RECENT_PAGES];
	unsigned char last_changes[BLOCK_PAIR_LIMIT * PAIR_SIZE];

	struct exact_step step;
	struct tracer_access accesses[BLOCK_SLOT_LIMIT];
	struct shape shape;
	struct lane_shuffles shuffles;
};

struct exact_decoder *exact_decoder_create(const struct tracer_reader *reader, bool accesses)
{
	struct exact_decoder *decoder = calloc(1, sizeof(*decoder));
	if (!decoder)
		return NULL;
	decoder->reader = reader;
	decoder->with_accesses = accesses;
	decoder->step.accesses = decoder->accesses;
	lane_shuffles_init(&decoder->shuffles, false);
	return decoder;
}

static void blocks_forget(struct exact_decoder *decoder)
{
	map_for_each(&decoder->blocks, entry)
		free(entry->pointer);
	map_deinit(&decoder->blocks);
	decoder->blocks = (struct map){ 0 };
}

void exact_decoder_destroy(struct exact_decoder *decoder)
{
	if (!decoder)
		return;
	blocks_forget(decoder);
	map_deinit(&decoder->frames);
	vec_deinit(&decoder->run_blocks);
	free(decoder);
}

uint64_t exact_decoder_skipped(const struct exact_decoder *decoder)
{
	return decoder->skipped;
}

static struct exact_block *block_create(const struct shape *shape)
{
	size_t pairs_size = (size_t)shape->pair_count * PAIR_SIZE;
	size_t insns_size = shape->insn_count * sizeof(struct exact_insn);
	struct exact_block *block = calloc(1, sizeof(*block) + pairs_size + insns_size +
						      shape->slot_count * sizeof(*block->slots));
	if (!block)
		return NULL;
	block->insn_count = shape->insn_count;
	block->slot_count = shape->slot_count;
	block->pair_count = shape->pair_count;
	block->pairs = (unsigned char *)(block + 1);
	block->insns = (struct exact_insn *)(block->pairs + pairs_size);
	block->slots = (struct slot *)((char *)block->insns + insns_size);
	memcpy(block->slots, shape->slots, shape->slot_count * sizeof(*block->slots));
	for (uint32_t i = 0; i < shape->insn_count; i++) {
		block->insns[i].ip = shape->insns[i].ip;
		block->insns[i].function = block->insns[i].object = "[unknown]";
		block->insns[i].size = shape->insns[i].size;
		memcpy(block->insns[i].code, shape->insns[i].code, shape->insns[i].size);
	}
	return block;
}

/* A malformed block stays undefined, and the runs that need it are counted as skipped. */
static struct tracer_error *block_define(struct exact_decoder *decoder,
					 const struct tracer_event *event)
{
	const struct event_insn_block *fields = &event->insn_block;
	if (fields->epoch != decoder->epoch)
		blocks_forget(decoder);
	decoder->epoch = fields->epoch;
	if (!shape_parse(fields->ip, event_bytes(event, fields->shape), &decoder->shape))
		return NULL;

	struct exact_block *block = block_create(&decoder->shape);
	struct map_entry *entry = block ? map_insert(&decoder->blocks, fields->id) : NULL;
	if (!entry) {
		free(block);
		return tracer_error_nomem();
	}
	free(entry->pointer);
	entry->pointer = block;
	block->flow = (uint32_t)fields->flow;
	uint32_t stack = (uint32_t)fields->frames;
	for (uint32_t i = block->insn_count; i-- && stack;) {
		struct stack_node node = reader_stack(decoder->reader, stack);
		block->insns[i].stack = stack;
		const struct frame *frame = reader_frame(decoder->reader, node.frame);
		block->insns[i].frame = frame;
		block->insns[i].function =
			reader_function(decoder->reader, frame, frame->name_count - 1);
		block->insns[i].object = reader_string(decoder->reader, frame->object);
		stack = node.callers;
	}
	return NULL;
}

static void page_pair_advance(struct exact_decoder *decoder)
{
	struct cursor *pages = &decoder->pages;
	decoder->page_pair = cursor_left(pages) ? decoder->page_pair + cursor_varint(pages) : ~0ULL;
}

/* Leaves the list empty if the run cannot be decoded. */
static struct tracer_error *run_list_blocks(struct exact_decoder *decoder, struct bytes list)
{
	uint64_t id = 0, pairs = 0;
	for (struct cursor cur = cursor_of(list); cursor_left(&cur);) {
		id += zigzag_decode(cursor_varint(&cur));
		struct exact_block *block = map_get(&decoder->blocks, id);
		if (!block || cur.failed || (pairs += block->pair_count) > RUN_PAIR_LIMIT) {
			decoder->run_blocks.count = 0;
			break;
		}
		memset(block->pairs, 0, (size_t)block->pair_count * PAIR_SIZE);
		if (!vec_push(&decoder->run_blocks, block))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *run_begin(struct exact_decoder *decoder,
				      const struct tracer_event *event)
{
	const struct event_insn_run *run = &event->insn_run;
	const struct tracer_reader *reader = decoder->reader;
	if (!event->task || !reader_selects_task(reader, event->task) ||
	    !reader_selects_cpu(reader, event->cpu) || event->time < reader_from_ns(reader) ||
	    event->time > reader_to_ns(reader))
		return NULL;

	decoder->run_blocks.count = 0;
	if (run->epoch == decoder->epoch)
		TRY(run_list_blocks(decoder, event_bytes(event, run->blocks)));
	decoder->insns_left = run->instructions;
	decoder->steps = cursor_of(event_bytes(event, run->steps));
	decoder->masks = cursor_of(event_bytes(event, run->masks));
	decoder->changes = cursor_of(event_bytes(event, run->changes));
	decoder->pages = cursor_of(event_bytes(event, run->pages));
	decoder->page_pair = decoder->last_frame = 0;
	map_deinit(&decoder->frames);
	decoder->frames = (struct map){ 0 };
	memset(decoder->recent_pages, 0, sizeof(decoder->recent_pages));
	page_pair_advance(decoder);
	return NULL;
}

struct tracer_error *exact_decoder_event(struct exact_decoder *decoder,
					 const struct tracer_event *event)
{
	decoder->insns_left = 0;
	if (event->kind == EVENT_insn_block)
		return block_define(decoder, event);
	return event->kind == EVENT_insn_run ? run_begin(decoder, event) : NULL;
}

/* Near its end, the stream is read through a copy that has room to read beyond it. */
static bool pairs_read(struct exact_decoder *decoder, const struct exact_block *block)
{
	const struct lane_shuffles *shuffles = &decoder->shuffles;
	struct bytes masks = cursor_take(&decoder->masks, block->pair_count);
	struct cursor *changes = &decoder->changes;
	const unsigned char *start = changes->data + changes->pos;
	if (unlikely(cursor_left(changes) < masks.size * PAIR_SIZE))
		start = memcpy(decoder->last_changes, start, cursor_left(changes));

	const unsigned char *next = start;
	vector *pairs = (vector *)block->pairs;
	bool native = shuffles->native;
	for (size_t i = 0; i < masks.size; i++) {
		unsigned mask = masks.data[i];
		pairs[i] += lanes_shuffle(shuffles, native, mask, *(const vector *)next);
		next += shuffles->sizes[mask];
	}
	cursor_take(changes, (size_t)(next - start));
	return !decoder->masks.failed && !changes->failed;
}

/* If memory runs out, the frame is unknown. */
static __attribute__((noinline)) uint64_t frame_find(struct exact_decoder *decoder, uint64_t page,
						     uint64_t pair)
{
	if (pair == decoder->page_pair) {
		decoder->last_frame += zigzag_decode(cursor_varint(&decoder->pages));
		struct map_entry *added = map_insert(&decoder->frames, page);
		if (added)
			added->value = decoder->last_frame;
		page_pair_advance(decoder);
	}
	const struct map_entry *frame = map_find(&decoder->frames, page);
	return frame ? frame->value : 0;
}

static uint64_t physical_address(struct exact_decoder *decoder, uint64_t addr, uint64_t pair)
{
	uint64_t page = addr >> RUN_PAGE_SHIFT;
	struct known_page *known = &decoder->recent_pages[page % RECENT_PAGES];
	if (unlikely(known->page != page || pair == decoder->page_pair))
		*known = (struct known_page){ page, frame_find(decoder, page, pair) };
	return known->frame ? known->frame << RUN_PAGE_SHIFT | addr % (1u << RUN_PAGE_SHIFT) : 0;
}

static void accesses_list(struct exact_decoder *decoder, struct exact_step *step)
{
	const struct exact_block *block = step->block;
	struct tracer_access *access = decoder->accesses;
	uint64_t first_pair = decoder->masks.pos - block->pair_count;
	for (uint32_t i = 0; i < block->slot_count; i++) {
		struct slot slot = block->slots[i];
		const unsigned char *words = block->pairs + (size_t)slot.pair * PAIR_SIZE;
		uint64_t addr;
		memcpy(&addr, words, sizeof(addr));
		*access = (struct tracer_access){
			.addr = addr,
			.phys = physical_address(decoder, addr, first_pair + slot.pair),
			.value = slot.flags & SLOT_NO_VALUE ? NULL : words + sizeof(addr),
			.size = slot.size,
			.insn = slot.insn,
			.write = slot.flags & SLOT_WRITE,
		};
		if (likely(addr && slot.insn < step->insn_count))
			access++;
	}
	step->access_count = (uint32_t)(access - decoder->accesses);
}

static const struct exact_step *run_abandon(struct exact_decoder *decoder)
{
	decoder->skipped += decoder->insns_left;
	decoder->insns_left = 0;
	return NULL;
}

const struct exact_step *exact_decoder_next(struct exact_decoder *decoder)
{
	if (!decoder->insns_left)
		return NULL;
	uint16_t index = cursor_u16(&decoder->steps);
	if (decoder->steps.failed || index >= decoder->run_blocks.count)
		return run_abandon(decoder);

	struct exact_step *step = &decoder->step;
	step->block = decoder->run_blocks.items[index];
	step->insn_count = (uint32_t)MIN(step->block->insn_count, decoder->insns_left);
	if (decoder->with_accesses) {
		if (!pairs_read(decoder, step->block))
			return run_abandon(decoder);
		accesses_list(decoder, step);
	}
	decoder->insns_left -= step->insn_count;
	return step;
}
