/* Most changes to a script's bytes garble all that follows them. These change one field or item. */
#include "base/vec.h"
#include "script.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

struct span {
	size_t start, size;
};

typedef VEC(struct span) spans;

struct outline {
	spans items, numbers, texts;
};

static void outline_deinit(struct outline *outline)
{
	vec_deinit(&outline->items);
	vec_deinit(&outline->numbers);
	vec_deinit(&outline->texts);
}

static void span_take(spans *list, struct cursor *cur, size_t size)
{
	size_t start = cur->pos;
	if (cursor_take(cur, size).size)
		fuzz_require(vec_push(list, (struct span){ start, size }));
}

static void text_take(struct outline *outline, struct cursor *cur)
{
	span_take(&outline->texts, cur, cursor_u16(cur));
}

static void event_take(struct outline *outline, struct cursor *cur, const struct kind_info *kind)
{
	static const uint8_t head[] = { 1, 1, 4, 4, 8 };
	for (size_t i = 0; i < ARRAY_SIZE(head); i++)
		span_take(&outline->numbers, cur, head[i]);
	for (uint32_t i = 0; i < kind->field_count; i++) {
		if (kind->fields[i].type < FIELD_STRING)
			span_take(&outline->numbers, cur, 8);
		else
			text_take(outline, cur);
	}
}

static void outline_read(struct outline *outline, struct cursor cur)
{
	for (fuzz_choose(&cur); cursor_left(&cur) && !cur.failed;) {
		size_t start = cur.pos;
		unsigned item = cursor_u8(&cur);
		if (item == ITEM_INFO)
			text_take(outline, &cur);
		if (item == ITEM_ATTACHMENT)
			span_take(&outline->numbers, &cur, 8);
		if (item == ITEM_INFO || item == ITEM_ATTACHMENT)
			text_take(outline, &cur);
		else if (item < EVENT_KIND_LIMIT && event_kinds[item].name)
			event_take(outline, &cur, &event_kinds[item]);
		fuzz_require(vec_push(&outline->items, (struct span){ start, cur.pos - start }));
	}
}

static size_t below(size_t limit, unsigned *seed)
{
	return (size_t)rand_r(seed) % limit;
}

static struct span span_pick(const spans *list, unsigned *seed)
{
	return list->items[below(list->count, seed)];
}

/* To a small number, one near a power of two or its negative, or one near another field's. */
static void number_change(uint8_t *data, const spans *numbers, unsigned *seed)
{
	struct span to = span_pick(numbers, seed), from = span_pick(numbers, seed);
	uint64_t other = 0;
	memcpy(&other, data + from.start, from.size);
	uint64_t power = 1ULL << below(64, seed);
	uint64_t bases[] = { 0, below(16, seed), power, 0 - power, 1ULL << 63, other };
	uint64_t value = bases[below(ARRAY_SIZE(bases), seed)] + below(3, seed) - 1;
	memcpy(data + to.start, &value, to.size);
}

/* Removes an item, or puts a copy of one before another. */
static size_t item_change(uint8_t *data, size_t size, size_t capacity, const spans *items,
			  unsigned *seed)
{
	struct span item = span_pick(items, seed);
	size_t to = span_pick(items, seed).start;
	if (below(2, seed) || size + item.size > capacity) {
		memmove(data + item.start, data + item.start + item.size,
			size - item.start - item.size);
		return size - item.size;
	}
	memmove(data + to + item.size, data + to, size - to);
	memmove(data + to, data + item.start + (item.start >= to ? item.size : 0), item.size);
	return size + item.size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
	scoped(outline_deinit) struct outline outline = { 0 };
	outline_read(&outline, (struct cursor){ .data = data, .size = size });
	size_t choice = outline.numbers.count && outline.texts.count ? below(10, &seed) : 0;
	if (!choice)
		return LLVMFuzzerMutate(data, size, capacity);
	if (choice == 1) {
		data[below(sizeof(struct fuzz_choice), &seed)] = (uint8_t)rand_r(&seed);
	} else if (choice < 4) {
		return item_change(data, size, capacity, &outline.items, &seed);
	} else {
		/* A command looks at few of the fields, so several change at once. */
		for (size_t n = 1 + below(8, &seed); n; n--) {
			struct span text = span_pick(&outline.texts, &seed);
			if (choice < 7)
				number_change(data, &outline.numbers, &seed);
			else
				LLVMFuzzerMutate(data + text.start, text.size, text.size);
		}
	}
	return size;
}
