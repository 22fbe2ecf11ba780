#include "insn/pt/blocks.h"

#include "insn/decode.h"

#define FIRST_SLOTS 4096
#define IMAGE_LIMIT 256
/* libipt never removes a section, searches them one by one, and refuses the 65,536th. */
#define SECTION_LIMIT 4096
/* Of code and of libipt's block cache, which is four times as large and filled as it is used. */
#define SECTION_CACHE_SIZE (4 * GIB)

struct tracer_error *pt_blocks_init(struct pt_blocks *blocks)
{
	blocks->mask = FIRST_SLOTS - 1;
	blocks->slots = calloc(FIRST_SLOTS, sizeof(*blocks->slots));
	blocks->sections = pt_iscache_alloc(NULL);
	if (!blocks->slots || pt_iscache_set_limit(blocks->sections, SECTION_CACHE_SIZE) < 0)
		return tracer_error_nomem();
	return NULL;
}

static void free_images(struct pt_blocks *blocks)
{
	map_for_each(&blocks->images, entry)
		pt_image_free(entry->pointer);
	map_deinit(&blocks->images);
}

void pt_blocks_deinit(struct pt_blocks *blocks)
{
	free_images(blocks);
	pt_iscache_free(blocks->sections);
	free(blocks->slots);
}

struct tracer_error *pt_blocks_trim(struct pt_blocks *blocks)
{
	if (blocks->section_count < SECTION_LIMIT)
		return NULL;
	pt_blocks_report(blocks);
	pt_blocks_deinit(blocks);
	*blocks = (struct pt_blocks){ blocks->stream, blocks->sideband, blocks->file };
	return pt_blocks_init(blocks);
}

static struct pt_region kernel_region(const struct pt_blocks *blocks)
{
	return (struct pt_region){ .end = UINT64_MAX, .object = blocks->sideband->kernel };
}

static bool add_sections(struct pt_blocks *blocks, struct pt_image *image, struct pt_region region)
{
	if (!region.object)
		return true;
	vec_for_each(&region.object->code.ranges, range) {
		uint64_t first = MAX(range->offset, region.offset);
		uint64_t end = MIN(range->offset + range->code.size,
				   region.offset + (region.end - region.start));
		if (first >= end)
			continue;
		const unsigned char *code = range->code.data + (first - range->offset);
		int section =
			pt_iscache_add_file(blocks->sections, blocks->file->path,
					    (uint64_t)(code - blocks->file->mapped), end - first,
					    region.start + first - region.offset);
		if (section < 0 || pt_image_add_cached(image, blocks->sections, section, NULL) < 0)
			return false;
		/* Their ids count from 1. */
		blocks->section_count = MAX(blocks->section_count, (size_t)section);
	}
	return true;
}

DEFINE_GUARD(struct pt_image, pt_image_free)

struct pt_image *pt_blocks_image(struct pt_blocks *blocks, const struct pt_space *space)
{
	struct pt_image *known = map_get(&blocks->images, (uintptr_t)space);
	if (known)
		return known;
	if (blocks->images.count == IMAGE_LIMIT)
		free_images(blocks);
	scoped(pt_image_free_pointee) struct pt_image *image = pt_image_alloc(NULL);
	if (!image || !add_sections(blocks, image, kernel_region(blocks)))
		return NULL;
	for (size_t i = 0; space && i < space->regions.count; i++)
		if (!add_sections(blocks, image, space->regions.items[i]))
			return NULL;
	struct map_entry *entry = map_insert(&blocks->images, (uintptr_t)space);
	return entry ? entry->pointer = take_ptr(image) : NULL;
}

struct code_walk pt_blocks_walk(struct pt_blocks *blocks, const struct pt_space *space, uint64_t ip)
{
	const struct pt_region *region = pt_space_region(space, ip);
	return (struct code_walk){ .stream = blocks->stream,
				   .region = region ? *region : kernel_region(blocks),
				   .ip = ip };
}

static const struct insn_function *function_of(const struct code_walk *walk,
					       const struct code_symbol *symbol)
{
	if (walk->function && symbol == walk->symbol)
		return walk->function;
	scoped_free char *name =
		symbol ? strndup((const char *)symbol->name.data, symbol->name.size) : NULL;
	return symbol && !name
		       ? NULL
		       : insn_stream_function(walk->stream, name, walk->region.object->path);
}

bool code_walk_next(struct code_walk *walk, struct insn *ret)
{
	if (!walk->region.object || walk->ip >= walk->region.end)
		return false;
	const struct pt_code *code = &walk->region.object->code;
	uint64_t offset = walk->ip - walk->region.start + walk->region.offset;
	const struct code_symbol *symbol = pt_code_symbol(code, offset);
	walk->function = function_of(walk, symbol);
	walk->symbol = symbol;
	*ret = (struct insn){ .ip = walk->ip,
			      .address = pt_code_address(code, offset),
			      .function = walk->function,
			      .entry = symbol && offset == symbol->offset,
			      .mode32 = walk->mode32 };
	if (!ret->function || !insn_decode(ret, pt_code_at(code, offset)))
		return false;
	walk->ip += ret->size;
	return true;
}

static const struct insn_block *read_block(struct pt_blocks *blocks, const struct pt_space *space,
					   const struct pt_block *block)
{
	scoped_free struct insn *insns = calloc(block->ninsn, sizeof(*insns));
	struct code_walk walk = pt_blocks_walk(blocks, space, block->ip);
	walk.mode32 = block->mode == ptem_32bit;
	for (size_t i = 0; i < block->ninsn; i++)
		if (!insns || !code_walk_next(&walk, &insns[i]))
			return NULL;
	if (insns[block->ninsn - 1].ip != block->end_ip)
		return NULL;
	return insn_stream_block(blocks->stream, insns, block->ninsn);
}

static bool grow(struct pt_blocks *blocks)
{
	size_t old_count = blocks->mask + 1;
	struct known_block *slots = calloc(2 * old_count, sizeof(*slots));
	if (!slots)
		return false;
	scoped_free struct known_block *old = blocks->slots;
	blocks->slots = slots;
	blocks->mask = 2 * old_count - 1;
	for (size_t i = 0; i < old_count; i++)
		if (old[i].block)
			*pt_blocks_slot(blocks, old[i].ip, old[i].shape) = old[i];
	return true;
}

struct known_block *pt_blocks_add(struct pt_blocks *blocks, const struct pt_space *space,
				  const struct pt_block *block)
{
	const struct insn_block *read = read_block(blocks, space, block);
	if (!read || (++blocks->count > blocks->mask / 4 && !grow(blocks)))
		return NULL;
	struct known_block *slot = pt_blocks_slot(blocks, block->ip, pt_block_shape(block));
	*slot = (struct known_block){
		.ip = block->ip,
		.shape = pt_block_shape(block),
		.block = read,
		.enters = block_enters(read),
		.leaves = block_leaves(read),
	};
	return slot;
}

void pt_blocks_report(struct pt_blocks *blocks)
{
	for (size_t i = 0; blocks->count && i <= blocks->mask; i++) {
		const struct known_block *slot = &blocks->slots[i];
		if (slot->times)
			insn_stream_count(blocks->stream, slot->block, slot->block->count,
					  slot->times, slot->calls);
	}
}
