#include "exact/decoder.h"

#include "base/cursor.h"

/* Bounds what a damaged list of blocks can make a run cost. */
#define RUN_PAIR_LIMIT (4u << 20)

struct exact_decoder {
	const struct tracer_reader *reader;
	bool with_accesses;
	uint64_t epoch, skipped;
	struct map blocks; /* By id. */

	/* The run being decoded. */
	VEC(struct exact_block *) run_blocks;
	uint64_t insns_left;
	struct cursor steps, tags, addresses, values, pages;
	uint64_t page_countdown; /* Accesses up to and with the one that the next frame is for. */
	uint64_t last_frame;
	uint64_t frames[RUN_PAGE_SLOTS];

	struct exact_step step;
	struct tracer_access accesses[BLOCK_SLOT_LIMIT];
	struct shape shape;
};

struct exact_decoder *exact_decoder_create(const struct tracer_reader *reader, bool accesses)
{
	struct exact_decoder *decoder = calloc(1, sizeof(*decoder));
	if (!decoder)
		return NULL;
	decoder->reader = reader;
	decoder->with_accesses = accesses;
	decoder->step.accesses = decoder->accesses;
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
	vec_deinit(&decoder->run_blocks);
	free(decoder);
}

uint64_t exact_decoder_skipped(const struct exact_decoder *decoder)
{
	return decoder->skipped;
}

static struct exact_block *block_create(const struct shape *shape)
{
	size_t words_size = shape->pair_count * 2 * sizeof(uint64_t);
	size_t insns_size = shape->insn_count * sizeof(struct exact_insn);
	struct exact_block *block = calloc(1, sizeof(*block) + words_size + insns_size +
						      shape->slot_count * sizeof(*block->slots));
	if (!block)
		return NULL;
	block->insn_count = shape->insn_count;
	block->slot_count = shape->slot_count;
	block->pair_count = shape->pair_count;
	block->words = (uint64_t *)(block + 1);
	block->insns = (struct exact_insn *)((char *)block->words + words_size);
	block->slots = (struct slot *)((char *)block->insns + insns_size);
	memcpy(block->slots, shape->slots, shape->slot_count * sizeof(*block->slots));
	for (uint32_t i = 0; i < shape->insn_count; i++) {
		block->insns[i].ip = shape->insns[i].ip;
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
		block->insns[i].frame = reader_frame(decoder->reader, node.frame);
		stack = node.callers;
	}
	return NULL;
}

static void page_countdown_read(struct exact_decoder *decoder)
{
	decoder->page_countdown = cursor_left(&decoder->pages) ? cursor_varint(&decoder->pages) : 0;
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
		memset(block->words, 0, block->pair_count * 2 * sizeof(uint64_t));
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
	decoder->tags = cursor_of(event_bytes(event, run->tags));
	decoder->addresses = cursor_of(event_bytes(event, run->addresses));
	decoder->values = cursor_of(event_bytes(event, run->values));
	decoder->pages = cursor_of(event_bytes(event, run->pages));
	decoder->last_frame = 0;
	memset(decoder->frames, 0, sizeof(decoder->frames));
	page_countdown_read(decoder);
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

/* Lengths have no pattern that a processor could predict, so this reads 8 bytes and masks them. */
static inline uint64_t difference_read(struct cursor *cur, unsigned length)
{
	static const uint64_t masks[] = {
		0,	    0xff,  0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff,
		~0ULL >> 8, ~0ULL,
	};
	uint64_t n = 0;
	if (likely(length <= 8 && cursor_left(cur) >= 8)) {
		memcpy(&n, cur->data + cur->pos, 8);
		cur->pos += length;
		return zigzag_decode(n & masks[length]);
	}
	if (length > 8)
		cur->failed = true;
	else
		cursor_read(cur, length, &n);
	return zigzag_decode(n);
}

static bool words_read(struct exact_decoder *decoder, const struct exact_block *block)
{
	struct bytes tags = cursor_take(&decoder->tags, block->pair_count);
	struct cursor addresses = decoder->addresses, values = decoder->values;
	uint64_t *words = block->words;
	for (size_t i = 0; i < tags.size; i++) {
		words[2 * i] += difference_read(&addresses, tags.data[i] & 15);
		words[2 * i + 1] += difference_read(&values, tags.data[i] >> 4);
	}
	decoder->addresses.pos = addresses.pos;
	decoder->values.pos = values.pos;
	return !decoder->tags.failed && !addresses.failed && !values.failed;
}

static uint64_t physical_address(struct exact_decoder *decoder, uint64_t addr)
{
	uint64_t *frame = &decoder->frames[(addr >> RUN_PAGE_SHIFT) % RUN_PAGE_SLOTS];
	if (unlikely(!--decoder->page_countdown)) {
		decoder->last_frame += zigzag_decode(cursor_varint(&decoder->pages));
		*frame = decoder->last_frame;
		page_countdown_read(decoder);
	}
	return *frame ? *frame << RUN_PAGE_SHIFT | addr % (1u << RUN_PAGE_SHIFT) : 0;
}

static void accesses_list(struct exact_decoder *decoder, struct exact_step *step)
{
	const struct exact_block *block = step->block;
	struct tracer_access *access = decoder->accesses;
	for (uint32_t i = 0; i < block->slot_count; i++) {
		struct slot slot = block->slots[i];
		const uint64_t *words = &block->words[2 * (size_t)slot.pair];
		*access = (struct tracer_access){
			.addr = words[0],
			.phys = physical_address(decoder, words[0]),
			.value = slot.flags & SLOT_NO_VALUE ? NULL : (const void *)&words[1],
			.size = slot.size,
			.insn = slot.insn,
			.write = slot.flags & SLOT_WRITE,
		};
		access += words[0] && slot.insn < step->insn_count;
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
		if (!words_read(decoder, step->block))
			return run_abandon(decoder);
		accesses_list(decoder, step);
	}
	decoder->insns_left -= step->insn_count;
	return step;
}
