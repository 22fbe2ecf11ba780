#include "runtimes/jit/code_list.h"

#include "base/util.h"

#define SIZE_LIMIT (128 * MIB)
#define TEXT_SIZE_LIMIT 4096
#define SEARCH_LIMIT 4096
/* Code is listed under each granule that it touches: small ones, or large ones if it is large. */
#define SMALL_SHIFT 10
#define LARGE_SHIFT 20
#define CODE_SIZE_LIMIT GIB

bool code_list_is_full(const struct code_list *list)
{
	return list->texts.size + list->codes.count * sizeof(struct jit_code) +
		       list->lines.count * sizeof(struct jit_line) +
		       list->links.count * sizeof(struct code_link) +
		       list->newest.capacity * sizeof(struct map_entry) >
	       SIZE_LIMIT;
}

uint32_t code_list_text(struct code_list *list, struct bytes text)
{
	uint32_t offset = (uint32_t)list->texts.size;
	buf_put(&list->texts, text.data, MIN(text.size, TEXT_SIZE_LIMIT));
	buf_put(&list->texts, "", 1);
	return offset;
}

static uint64_t granule_of(uint64_t address, unsigned shift)
{
	return address >> shift << 1 | (shift == LARGE_SHIFT);
}

void code_list_add(struct code_list *list, struct jit_code code)
{
	if (!code.size || code.size > CODE_SIZE_LIMIT || code.start > INT64_MAX ||
	    list->texts.failed || !vec_push(&list->codes, code))
		return;
	unsigned shift = code.size >> SMALL_SHIFT > 64 ? LARGE_SHIFT : SMALL_SHIFT;
	for (uint64_t at = code.start >> shift << shift; at < code.start + code.size;
	     at += 1ULL << shift) {
		struct map_entry *entry = map_insert(&list->newest, granule_of(at, shift));
		if (entry && vec_push(&list->links, (struct code_link){ (uint32_t)list->codes.count,
									(uint32_t)entry->value }))
			entry->value = list->links.count;
	}
}

static uint32_t first_link(const struct code_list *list, uint64_t address, unsigned shift)
{
	const struct map_entry *entry = map_find(&list->newest, granule_of(address, shift));
	return entry ? (uint32_t)entry->value : 0;
}

const struct jit_code *code_list_find(const struct code_list *list, uint64_t address, uint64_t time)
{
	uint32_t small = first_link(list, address, SMALL_SHIFT);
	uint32_t large = first_link(list, address, LARGE_SHIFT);
	const struct jit_code *later = NULL, *likely = NULL;
	for (int steps = 0; (small || large) && steps < SEARCH_LIMIT; steps++) {
		uint32_t *newer = small > large ? &small : &large;
		struct code_link link = list->links.items[*newer - 1];
		const struct jit_code *code = &list->codes.items[link.code - 1];
		const char *texts = (const char *)list->texts.data;
		*newer = link.next;
		if (address - code->start >= code->size)
			continue;
		if (likely && strcmp(texts + likely->name, texts + code->name) != 0)
			return NULL;
		if (time >= code->latest)
			return likely ?: code;
		*(time >= code->earliest ? &likely : &later) = code;
	}
	return small || large ? NULL : likely ?: later;
}

void code_list_deinit(struct code_list *list)
{
	vec_deinit(&list->codes);
	vec_deinit(&list->lines);
	buf_deinit(&list->texts);
	map_deinit(&list->newest);
	vec_deinit(&list->links);
}
