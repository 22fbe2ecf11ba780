/*
 * Writes to stdout the trace that stdin describes; tests/support/scripted.py is its user. The lines
 *are:
 *
 *	info KEY VALUE
 *	end TIME
 *	segment TIME
 *	KIND TIME CPU PID TID FIELD=VALUE...
 *
 * Text is in hexadecimal. A stack is its functions' names from the outermost, with commas; "?" is
 * a function without a name, and "!" with a cut_reason stands for missing callers.
 */
#include "base/intern.h"
#include "base/util.h"
#include "format/encoder.h"
#include "format/file_sink.h"
#include "format/marks.h"
#include "model/model.h"

#define START_NS SEC

struct script {
	struct encoder *encoder;
	struct object *object;
	struct intern names; /* A frame's offset is the address of its name here, or 0. */
	struct buf heap;
	struct model model; /* For the checkpoints. */
	bool started;
};

static void check(struct tracer_error *err)
{
	if (err) {
		fprintf(stderr, "make_trace: %s\n", tracer_error_message(err));
		exit(1);
	}
}

static char *word_next(char **line, const char *separators)
{
	char *word = strsep(line, separators);
	if (!word)
		check(tracer_error_create(-EINVAL, "a line is too short"));
	return word;
}

static uint64_t number_next(char **line)
{
	return strtoull(word_next(line, " "), NULL, 0);
}

/* In place, with a NUL after it. */
static struct bytes unhex(char *text)
{
	size_t size = strlen(text) / 2;
	for (size_t i = 0; i < size; i++)
		text[i] = (char)strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	text[size] = 0;
	return (struct bytes){ (unsigned char *)text, size };
}

static void frames_describe(struct namer *namer, struct object *object,
			    const struct frame_key *keys, size_t count,
			    frame_described_fn *described, void *receiver)
{
	for (size_t i = 0; i < count; i++) {
		struct source_name name = { (const char *)keys[i].offset, "scripted.c", 1 };
		if (name.function)
			described(receiver, i,
				  &(struct frame_description){ .names = &name, .name_count = 1 });
	}
}

static uint32_t frame_parse(struct script *script, char *word)
{
	if (*word == '!')
		return encoder_frame(
			script->encoder, NULL,
			(struct frame_key){ strtoul(word + 1, NULL, 10), FRAME_TRUNCATED });
	struct frame_key key = { 0 };
	if (*word != '?') {
		struct bytes name = unhex(word);
		key.flags = strcmp(word, MARK_COLLECTOR) ? 0 : FRAME_SOURCE;
		key.offset = (uintptr_t)intern_get(&script->names,
						   intern_add(&script->names, name.data, name.size))
				     .data;
	}
	return encoder_frame(script->encoder, script->object, key);
}

static uint64_t value_parse(struct script *script, enum field_type type, char *text)
{
	if (type == FIELD_STRING)
		return encoder_string(script->encoder, unhex(text));
	if (type == FIELD_TEXT || type == FIELD_DATA)
		return field_append(&script->heap, unhex(text));
	if (type != FIELD_STACK)
		return strtoull(text, NULL, 0);
	uint32_t stack = 0;
	while (text && *text)
		stack = encoder_stack(script->encoder, stack,
				      frame_parse(script, strsep(&text, ",")));
	return stack;
}

static void event_parse(struct script *script, const char *kind, char *line)
{
	struct tracer_event event = { .kind = event_kind_find(bytes_of_string(kind)) };
	if (!event.kind)
		check(tracer_error_create(-EINVAL, "no kind %s", kind));
	event.time = START_NS + number_next(&line);
	event.cpu = (uint32_t)number_next(&line);
	event.pid = (uint32_t)number_next(&line);
	event.tid = (uint32_t)number_next(&line);
	script->heap.size = 0;
	const struct kind_info *info = &event_kinds[event.kind];
	while (line) {
		const char *name = word_next(&line, "=");
		uint32_t field = 0;
		while (field < info->field_count && strcmp(info->fields[field].name, name) != 0)
			field++;
		if (field == info->field_count)
			check(tracer_error_create(-EINVAL, "%s has no field %s", kind, name));
		event.fields[field] =
			value_parse(script, info->fields[field].type, word_next(&line, " "));
	}
	event.heap = script->heap.data;
	encoder_add(script->encoder, &event);
	check(model_apply(&script->model, &event));
}

static void segment_begin(struct script *script, uint64_t time)
{
	encoder_begin_segment(script->encoder, time);
	check(model_checkpoint(&script->model, script->encoder, time));
}

static void line_parse(struct script *script, char *line)
{
	const char *first = word_next(&line, " ");
	if (!strcmp(first, "info")) {
		const char *key = word_next(&line, " ");
		encoder_set_info(script->encoder, key,
				 (const char *)unhex(word_next(&line, " ")).data);
		return;
	}
	if (!script->started)
		encoder_begin_segment(script->encoder, START_NS);
	script->started = true;
	if (!strcmp(first, "end"))
		encoder_flush(script->encoder, START_NS + number_next(&line));
	else if (!strcmp(first, "segment"))
		segment_begin(script, START_NS + number_next(&line));
	else
		event_parse(script, first, line);
}

int main(void)
{
	static struct script script;
	static struct namer namer = { frames_describe };
	static struct file_sink file;
	file_sink_init(&file, STDOUT_FILENO);
	check(encoder_create(&file.sink, &namer, &script.encoder));
	script.object = object_create(bytes_of_string("/bin/scripted"), bytes_of_string(""));

	scoped_free char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
		line[strcspn(line, "\n")] = 0;
		line_parse(&script, line);
	}
	check(encoder_sync(script.encoder));
	check(file_sink_finish(&file));
	encoder_destroy(script.encoder);
	return 0;
}
