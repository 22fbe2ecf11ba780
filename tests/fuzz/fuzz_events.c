/*
 * Well-formed traces of any events at all, which reach the analyses, the printers and the decoders
 * of exact runs and Intel PT far more often than a mutated file does.
 * script.h describes the input.
 */
#include "format/encoder.h"
#include "format/file_sink.h"
#include "script.h"

static const char *const paths[] = { NULL, "/bin/subject", "/lib/libc.so.6", "[kernel]" };

struct script {
	struct cursor input;
	struct encoder *encoder;
	struct object *objects[ARRAY_SIZE(paths)];
	struct buf heap;
	uint64_t time;
	bool started;
};

/* A frame's offset chooses its names, its inlining and its code. */
static void frames_name(struct namer *namer, struct object *object, const struct frame_key *keys,
			size_t count, frame_described_fn *described, void *receiver)
{
	static const struct source_name names[] = {
		{ NULL },
		{ "f1", "a.c", 1 },
		{ "main", "a.c", 2 },
		{ "malloc" },
		{ "std::vector<a, b>::operator()(int) const", "/b/c.h", UINT32_MAX },
		{ "\x1b[2J;\"</script>\xff\n", "\n", 3 },
		{ "pthread_mutex_lock" },
		{ "__libc_start_main" },
		{ "_start" },
		{ "f1", "d.c", 4 },
	};
	for (size_t i = 0; i < count; i++) {
		uint64_t offset = keys[i].offset;
		struct frame_description about = {
			.address = offset + 0x1000,
			.function_address = 0x1000 + offset % 8,
			.code = { (const unsigned char *)"\x48\x8b\x07", 3 },
			.names = &names[offset % 8],
			.name_count = 1 + offset / 8 % 3,
		};
		described(receiver, i, &about);
	}
}

static uint32_t stack_read(struct script *script)
{
	uint32_t stack = 0;
	for (struct cursor frames = cursor_of(fuzz_take(&script->input));
	     cursor_left(&frames) > 1;) {
		unsigned bits = cursor_u16(&frames);
		struct frame_key key = { bits >> 6, bits >> 2 & 15 };
		uint32_t frame = encoder_frame(script->encoder, script->objects[bits & 3], key);
		stack = encoder_stack(script->encoder, stack, frame);
	}
	return stack;
}

static uint64_t field_read(struct script *script, enum field_type type)
{
	switch (type) {
	case FIELD_STRING:
		return encoder_string(script->encoder, fuzz_take(&script->input));
	case FIELD_STACK:
		return stack_read(script);
	case FIELD_TEXT:
	case FIELD_DATA:
		return field_append(&script->heap, fuzz_take(&script->input));
	default:
		return cursor_u64(&script->input);
	}
}

static void segment_begin(struct script *script)
{
	encoder_begin_segment(script->encoder, script->time);
	script->started = true;
}

static void event_add(struct script *script, uint32_t kind)
{
	struct tracer_event event = { .kind = kind, .flags = cursor_u8(&script->input) };
	event.cpu = cursor_u8(&script->input) - 1u;
	event.pid = cursor_u32(&script->input);
	event.tid = cursor_u32(&script->input);
	uint64_t delay = cursor_u64(&script->input);
	event.time = script->time += MIN(delay, INT64_MAX - script->time);
	if (!script->started)
		segment_begin(script);
	script->heap.size = 0;
	for (uint32_t i = 0; i < event_kinds[kind].field_count; i++)
		event.fields[i] = field_read(script, event_kinds[kind].fields[i].type);
	event.heap = script->heap.data;
	encoder_add(script->encoder, &event);
}

static void item_read(struct script *script)
{
	unsigned item = cursor_u8(&script->input);
	if (item == ITEM_SEGMENT) {
		segment_begin(script);
	} else if (item == ITEM_INFO) {
		char key[32], value[256];
		bytes_to_string(fuzz_take(&script->input), key, sizeof(key));
		bytes_to_string(fuzz_take(&script->input), value, sizeof(value));
		encoder_set_info(script->encoder, key, value);
	} else if (item == ITEM_ATTACHMENT && script->started) {
		uint64_t key = cursor_u64(&script->input);
		encoder_attach(script->encoder, key, fuzz_take(&script->input));
	} else if (item < EVENT_KIND_LIMIT && event_kinds[item].name) {
		event_add(script, item);
	}
}

static void script_write(struct script *script, int fd)
{
	struct file_sink file;
	struct namer namer = { frames_name };
	file_sink_init(&file, fd);
	fuzz_must(encoder_create(&file.sink, &namer, &script->encoder));
	while (cursor_left(&script->input))
		item_read(script);
	if (!script->started)
		segment_begin(script);
	encoder_flush(script->encoder, script->time);
	fuzz_must(encoder_sync(script->encoder));
	fuzz_must(file_sink_finish(&file));
	encoder_destroy(script->encoder);
	file_sink_deinit(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script script = { .input = { .data = data, .size = size } };
	struct fuzz_choice choice = fuzz_choose(&script.input);
	for (size_t i = 1; i < ARRAY_SIZE(paths); i++)
		script.objects[i] = object_create(bytes_of_string(paths[i]), bytes_of_string("id"));
	scoped_fd fd = fuzz_file(bytes_of_string(""));
	script_write(&script, fd);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		object_put(script.objects[i]);
	buf_deinit(&script.heap);
	fuzz_command(choice, fd);
	return 0;
}
