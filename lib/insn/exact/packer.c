#include "insn/exact/packer.h"

#include <time.h>

#define FLUSH_INTERVAL_NS 100000000
/* The kernel moves pages without a system call too: to swap them, or to make huge ones. */
#define FRAME_LIFETIME_NS 100000000
#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_FRAME_MASK ((1ULL << 55) - 1)
#define SHAPE_SIZE_LIMIT (BLOCK_INSN_LIMIT * (SHAPE_CODE_LIMIT + 2) + BLOCK_SLOT_LIMIT * 3)

uint64_t packer_now(void)
{
	long now[2] = { 0 };
	raw_syscall(__NR_clock_gettime, CLOCK_MONOTONIC, (long)now, 0, 0);
	return (uint64_t)now[0] * 1000000000 + (uint64_t)now[1];
}

static unsigned char *put_varint(unsigned char *out, uint64_t n)
{
	for (; n >= 0x80; n >>= 7)
		*out++ = (unsigned char)(n | 0x80);
	*out++ = (unsigned char)n;
	return out;
}

/* Valgrind's memcpy moves a word at a time at best, and runs are a megabyte. */
static unsigned char *put_bytes(unsigned char *out, struct bytes bytes)
{
	return bytes_copy_bare(out, bytes.data, bytes.size);
}

static void record_write(struct packer *packer, unsigned kind, const struct bytes *parts,
			 size_t count)
{
	if (packer->muted || user_ring_closed(packer->producer.ring))
		return;
	size_t size = sizeof(struct record) + 7;
	for (size_t i = 0; i < count; i++)
		size += parts[i].size;
	size &= ~(size_t)7;
	unsigned cpu = RECORD_NO_CPU;
	raw_syscall(__NR_getcpu, (long)&cpu, 0, 0, 0);

	struct record *record = user_ring_begin(&packer->producer, (uint32_t)size);
	if (!record)
		return packer_mute(packer); /* Only a recording that is over refuses. */
	packer->flush_time = packer_now();
	((uint64_t *)record)[size / 8 - 1] = 0;
	*record = (struct record){ packer->flush_time, packer->pid,   packer->tid,
				   (uint16_t)kind,     (uint16_t)cpu, (uint32_t)size };
	unsigned char *out = (unsigned char *)(record + 1);
	for (size_t i = 0; i < count; i++)
		out = put_bytes(out, parts[i]);
	user_ring_commit(&packer->producer, record);
}

static void run_begin(struct packer *packer)
{
	packer->run++;
	packer->block_count = 0;
	packer->instructions = packer->last_page_pair = packer->last_frame = 0;
	for (unsigned i = 0; i < PACK_STREAM_COUNT; i++)
		packer->ends[i] = packer->streams[i];
	for (unsigned i = 0; i < PACK_RUN_PAGES && packer->pagemap_fd >= 0; i++)
		packer->run_pages[i][0] = packer->run_pages[i][1] = ~0ULL;
}

void packer_flush(struct packer *packer)
{
	if (!packer->instructions)
		return;
	struct event_insn_run run = { .start = packer->start,
				      .instructions = packer->instructions,
				      .every = packer->every };
	__u64 *fields[] = { &run.blocks, &run.steps, &run.masks, &run.changes, &run.pages };
	struct record inner = { .kind = EVENT_insn_run, .size = sizeof(inner) + sizeof(run) };
	struct bytes parts[2 + PACK_STREAM_COUNT] = { { (unsigned char *)&inner, sizeof(inner) },
						      { (unsigned char *)&run, sizeof(run) } };
	for (unsigned i = 0; i < PACK_STREAM_COUNT; i++) {
		uint32_t size = (uint32_t)(packer->ends[i] - packer->streams[i]);
		parts[2 + i] = (struct bytes){ packer->streams[i], size };
		*fields[i] = RECORD_SPAN(inner.size, size);
		inner.size += size;
	}
	record_write(packer, RAW_INSN_RUN, parts, 2 + PACK_STREAM_COUNT);
	if (packer->flush_time - packer->generation_time > FRAME_LIFETIME_NS) {
		packer->generation_time = packer->flush_time;
		packer_forget_frames(packer);
	}
	packer->start = RUN_CONTINUES;
	run_begin(packer);
}

void packer_send(struct packer *packer, unsigned kind, const struct bytes *parts, size_t count)
{
	packer_flush(packer);
	record_write(packer, kind, parts, count);
}

void packer_tick(struct packer *packer)
{
	if (packer->instructions && packer_now() - packer->flush_time > FLUSH_INTERVAL_NS)
		packer_flush(packer);
}

void packer_restart(struct packer *packer, uint32_t pid)
{
	if (!packer->life)
		lane_shuffles_init(&packer->shuffles, true);
	packer->pid = packer->tid = pid;
	packer->start = RUN_CONTINUES;
	packer->life++;
	packer->until_sample = packer->every;
	packer_forget_frames(packer);
	run_begin(packer);
}

void packer_switch(struct packer *packer, uint32_t tid, enum run_start start)
{
	if (tid == packer->tid && start == RUN_CONTINUES)
		return;
	packer_flush(packer);
	packer->tid = tid;
	packer->start = start;
}

static unsigned char *put_description(unsigned char *out, const struct pack_block *block)
{
	unsigned char shape[SHAPE_SIZE_LIMIT], *end = shape;
	const struct slot *slot = block->slots;
	for (unsigned i = 0; i < block->insn_count; i++) {
		*end++ = block->insns[i].size;
		end = put_bytes(end, (struct bytes){ block->insns[i].code, block->insns[i].size });
		for (; slot < block->slots + block->slot_count && slot->insn == i; slot++)
			end = put_varint(end,
					 (uint64_t)slot->size << SLOT_SIZE_SHIFT | slot->flags);
		*end++ = 0;
	}
	out = put_varint(out, block->insns[0].ip);
	out = put_varint(out, (uint64_t)(end - shape));
	return put_bytes(out, (struct bytes){ shape, (size_t)(end - shape) });
}

static bool run_full(const struct packer *packer)
{
	size_t size = 0;
	for (unsigned i = 0; i < PACK_STREAM_COUNT; i++)
		size += (size_t)(packer->ends[i] - packer->streams[i]);
	return size >= PACK_RUN_SIZE || packer->block_count == RUN_BLOCK_LIMIT;
}

/* Gives the block a place in the run, which may have to be a new one. */
static void block_enter(struct packer *packer, struct pack_block *block)
{
	if (run_full(packer))
		packer_flush(packer);
	bool describe = block->described != packer->life;
	unsigned char *out = put_varint(packer->ends[PACK_BLOCKS], block->id * 2ULL + describe);
	packer->ends[PACK_BLOCKS] = describe ? put_description(out, block) : out;
	block->described = packer->life;
	block->run = packer->run;
	block->hot_run = block->empty_round ? 0 : packer->run;
	block->index = (uint16_t)packer->block_count++;
	for (unsigned i = 0; i < block->pair_count * 2u; i++)
		block->last[i] = 0;
}

static uint64_t frame_find(struct packer *packer, uint64_t page, bool write)
{
	struct page_frame *known = &packer->frames[page % PACK_FRAME_CACHE];
	if (known->page == page && known->generation == packer->generation &&
	    known->written >= write)
		return known->frame;
	uint64_t entry = 0;
	raw_syscall(__NR_pread64, packer->pagemap_fd, (long)&entry, sizeof(entry),
		    (long)(page * sizeof(entry)));
	uint64_t frame = entry & PAGEMAP_PRESENT ? entry & PAGEMAP_FRAME_MASK : 0;
	*known = (struct page_frame){ page, frame, packer->generation, write };
	return frame;
}

/* Adds the frames that the run lacks for a step, whose first pair is the run's pair'th. */
static __attribute__((noinline)) void pages_add(struct packer *packer,
						const struct pack_block *block,
						const uint64_t *words, uint64_t pair)
{
	const struct slot *end = block->slots + block->slot_count;
	for (const struct slot *slot = block->slots; slot < end; slot++) {
		uint64_t page = words[2 * (size_t)slot->pair] >> RUN_PAGE_SHIFT;
		bool write = slot->flags & SLOT_WRITE;
		uint64_t *present = packer->run_pages[page % PACK_RUN_PAGES];
		if (__builtin_expect(present[write] == page, 1))
			continue;
		present[0] = page;
		present[1] = write ? page : ~0ULL;
		uint64_t frame = frame_find(packer, page, write);
		unsigned char *out = packer->ends[PACK_PAGES];
		out = put_varint(out, pair + slot->pair - packer->last_page_pair);
		packer->ends[PACK_PAGES] =
			put_varint(out, zigzag_encode(frame - packer->last_frame));
		packer->last_page_pair = pair + slot->pair;
		packer->last_frame = frame;
	}
}

/* The hot loop, a third of the cost of a trace. It stops at a block that is not hot in this run. */
static inline __attribute__((always_inline)) const uint64_t *
steps_pack_with(struct packer *packer, const uint64_t *step, const uint64_t *end, bool native)
{
	unsigned char *steps = packer->ends[PACK_STEPS], *masks = packer->ends[PACK_MASKS];
	unsigned char *changes = packer->ends[PACK_CHANGES];
	const uint64_t page_bits = packer->pagemap_fd >= 0 ? ~0ULL << RUN_PAGE_SHIFT : 0;
	uint64_t instructions = packer->instructions;
	struct pack_block *block;
	while (step < end && (block = (struct pack_block *)*step)->hot_run == packer->run) {
		step++;
		packer->previous = block;
		instructions += block->insn_count;
		__builtin_memcpy(steps, &block->index, sizeof(block->index));
		steps += sizeof(block->index);

		vector moved = { 0 }, *last = (vector *)block->last;
		for (size_t left = block->pair_count; left; left--, last++) {
			vector now = *(const vector *)step, before = *last;
			*last = now;
			moved |= now ^ before;
			unsigned mask = vector_differences(now, before);
			*(vector *)changes =
				lanes_shuffle(&packer->shuffles, native, mask, now - before);
			changes += packer->shuffles.sizes[mask];
			*masks++ = (unsigned char)mask;
			step += 2;
			/* Computed from the count instead, each step would wait for the last's
			 * loads. */
			__asm__("" : "+r"(step), "+r"(masks));
		}
		if (__builtin_expect(
			    !!(((uint64_t __attribute__((vector_size(16))))moved)[0] & page_bits),
			    0))
			pages_add(packer, block, block->last,
				  (uint64_t)(masks - packer->streams[PACK_MASKS]) -
					  block->pair_count);
	}
	packer->ends[PACK_STEPS] = steps;
	packer->ends[PACK_MASKS] = masks;
	packer->ends[PACK_CHANGES] = changes;
	packer->instructions = instructions;
	return step;
}

static const uint64_t *steps_pack(struct packer *packer, const uint64_t *step, const uint64_t *end)
{
	return packer->shuffles.native ? steps_pack_with(packer, step, end, true)
				       : steps_pack_with(packer, step, end, false);
}

static const uint64_t *step_end(const uint64_t *step)
{
	return step + 1 + 2 * (size_t)((const struct pack_block *)*step)->pair_count;
}

/* Returns how many instructions it added. */
static uint64_t step_pack(struct packer *packer, const uint64_t *step)
{
	struct pack_block *block = (struct pack_block *)*step;
	if (block->run != packer->run)
		block_enter(packer, block);
	uint32_t hot_run = block->hot_run;
	block->hot_run = packer->run;
	steps_pack(packer, step, step_end(step));
	block->hot_run = hot_run;
	return block->insn_count;
}

void packer_add_sample(struct packer *packer, struct pack_block *block, uint32_t slot,
		       const uint64_t *words)
{
	if (!words[0])
		return;
	struct pack_block *single = packer_single(packer, block, slot);
	uint64_t step[PACK_STEP_LIMIT / 8];
	step[0] = (uint64_t)single;
	for (unsigned i = 1; i <= 2u * single->pair_count; i++)
		step[i] = 0;
	memcpy(&step[1], words, sizeof(*words) + block->slots[slot].size);
	if (run_full(packer))
		packer_flush(packer);
	step_pack(packer, step);
}

static void steps_sample(struct packer *packer, const uint64_t *step, const uint64_t *end)
{
	for (; step < end && packer->insns_left; step = step_end(step)) {
		struct pack_block *block = (struct pack_block *)*step;
		uint64_t count = block->insn_count;
		count = count < packer->insns_left ? count : packer->insns_left;
		packer->insns_left -= count;
		for (uint32_t i = 0; i < block->slot_count && block->slots[i].insn < count; i++) {
			const uint64_t *words = &step[1 + 2 * (size_t)block->slots[i].pair];
			if (words[0] && !--packer->until_sample) {
				packer->until_sample = packer->every;
				packer_add_sample(packer, block, i, words);
			}
		}
	}
}

/* Valgrind ends a repeated instruction with a round that does nothing. A processor has none. */
static bool is_extra_round(const struct packer *packer, const struct pack_block *block)
{
	const struct pack_block *previous = packer->previous;
	return block->empty_round && previous && previous->repeats &&
	       previous->insns[previous->insn_count - 1].ip == block->insns[0].ip;
}

void packer_add(struct packer *packer, const uint64_t *step, const uint64_t *end)
{
	if (packer->every > 1)
		return steps_sample(packer, step, end);
	if (run_full(packer))
		packer_flush(packer);
	while (step < end && packer->insns_left) {
		uint64_t before = packer->instructions;
		const uint64_t *stopped = steps_pack(packer, step, end);
		uint64_t added = packer->instructions - before;
		if (stopped == step) {
			const struct pack_block *block = (const struct pack_block *)*step;
			added = is_extra_round(packer, block) ? 0 : step_pack(packer, step);
			packer->previous = block;
			stopped = step_end(step);
		}
		step = stopped;
		if (added >= packer->insns_left) {
			/* Readers stop at the run's count, whatever steps follow. */
			packer->instructions -= added - packer->insns_left;
			packer->insns_left = 0;
			packer_flush(packer);
		} else {
			packer->insns_left -= added;
		}
	}
}
