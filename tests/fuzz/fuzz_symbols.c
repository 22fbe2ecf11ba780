/*
 * Where names come from. The input's first byte says what the rest is: m for a perf map, k for
 * kallsyms, e for an ELF file (its symbols, stubs, unwind ranges and Go's table), else the replies
 * of a worker.
 */
#include "fuzz.h"
#include "symbols/code_pack.h"
#include "symbols/inspector.h"
#include "symbols/rules.h"

#define LOOKUP_LIMIT 32

static void text_touch(const char *text)
{
	fuzz_touch(bytes_of_string(text));
}

static void description_touch(void *receiver, size_t index, const struct frame_description *about)
{
	fuzz_touch(about->code);
	for (uint32_t i = 0; i < about->name_count; i++) {
		text_touch(about->names[i].function);
		text_touch(about->names[i].file);
	}
}

static void listing_check(const struct listing *listing)
{
	scoped(buf_deinit) struct buf out = { 0 };
	for (size_t i = 0; i < MIN(listing->ranges.all.count, LOOKUP_LIMIT); i++) {
		const struct range *range = &listing->ranges.all.items[i];
		struct listed_symbol symbol;
		bool found = listing_find(listing, range->start, &symbol);
		fuzz_require(found || range->end <= range->start);
		if (found)
			text_touch(symbol.name);
	}
	listing_pack(listing, &out);
}

/* A perf map is read as it grows, so its second half comes later. */
static void listing_try(struct bytes text, bool kallsyms)
{
	scoped(listing_deinit) struct listing listing = { 0 };
	scoped_fd half = fuzz_file((struct bytes){ text.data, text.size / 2 });
	scoped_fd whole = fuzz_file(text);
	if (kallsyms) {
		listing_read_kallsyms(&listing, whole);
	} else {
		listing_read_perf_map(&listing, half);
		listing_read_perf_map(&listing, whole);
	}
	listing_check(&listing);
}

static void image_try(struct bytes contents)
{
	scoped(image_close_pointee) struct image *image = NULL;
	scoped(buf_deinit) struct buf out = { 0 };
	if (!fuzz_may(image_open_bytes(contents, &image)))
		return;
	size_t count;
	const struct symbol *symbols = image_symbols(image, &count);
	for (size_t i = 0; i < MIN(count, LOOKUP_LIMIT); i++) {
		struct frame_description about;
		struct frame_key key = { .flags = i % 2 ? FRAME_RETURN : 0 };
		uint64_t start, end;
		image_function_at(image, symbols[i].address + symbols[i].size, &start, &end);
		if (!elf_file_offset(image_binary(image), symbols[i].address + i % 4, &key.offset))
			continue;
		if (image_describe(image, key, true, &about))
			description_touch(NULL, 0, &about);
		if (!out.size)
			image_rules(image, key.offset - key.offset % RULE_BLOCK_SIZE, &out);
	}
	image_pack_code(image, &out);
}

static void match_touch(void *arg, const struct symbol_match *match)
{
	text_touch(match->name);
}

static void replies_try(struct bytes replies)
{
	scoped(inspector_destroy_pointee) struct inspector *inspector = NULL;
	struct object *object = object_create(bytes_of_string("/subject"), bytes_of_string(""));
	const struct frame_key keys[] = { { 1 }, { 2 }, { 3 } };
	struct bytes answer;
	uint64_t start;
	fuzz_set_replies(replies);
	fuzz_must(inspector_create(&(struct inspector_options){ 0 }, &inspector));
	struct namer *namer = inspector_namer(inspector);
	namer->describe(namer, object, keys, ARRAY_SIZE(keys), description_touch, NULL);
	inspector_match(inspector, object, "*", SYMBOL_CODE, match_touch, NULL);
	if (inspector_function(inspector, object, 2, &start, &answer))
		fuzz_touch((struct bytes){ answer.data + 2 - start, 1 });
	if (inspector_build_id(inspector, object, &answer))
		fuzz_touch(answer);
	object_put(object);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = { .data = data, .size = size };
	unsigned what = cursor_u8(&input);
	struct bytes rest = cursor_take(&input, cursor_left(&input));
	if (what == 'm' || what == 'k')
		listing_try(rest, what == 'k');
	else if (what == 'e')
		image_try(rest);
	else
		replies_try(rest);
	return 0;
}
